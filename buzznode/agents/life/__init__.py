"""What happens to an agent after it is made: its picture, its type, its communities, its home and its end."""
