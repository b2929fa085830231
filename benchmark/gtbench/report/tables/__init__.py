"""Private: the report's tables."""
