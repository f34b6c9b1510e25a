"""What happens to an agent after it is made: its picture, its type, its communities and its end."""
