"""Private: the record format and its store."""
