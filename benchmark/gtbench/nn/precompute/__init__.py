"""Private: set-up that depends on the graph alone, and is kept on disk."""
