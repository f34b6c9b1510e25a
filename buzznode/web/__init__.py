"""The owner's operations, and the routes, templates and static files that serve them."""
