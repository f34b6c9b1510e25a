"""What buzznode's own agents share. They start often, so this uses only the standard library and msgspec."""
