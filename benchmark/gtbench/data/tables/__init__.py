"""A user's graph as two tables, read as people really save them."""
