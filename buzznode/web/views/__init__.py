"""What the templates show, worked out from the node's state."""
