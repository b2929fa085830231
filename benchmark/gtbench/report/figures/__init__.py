"""Private: the report's figures."""
