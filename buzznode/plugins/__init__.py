"""The plugin API, its loader and the bundled plugins."""
