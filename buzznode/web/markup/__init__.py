"""Other people's text as HTML. Markup in it stays text, and no text takes long."""
