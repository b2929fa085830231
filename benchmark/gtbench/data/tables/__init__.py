"""A user's graph as tables, read as people really save them."""
