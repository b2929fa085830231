"""Private: what the HTML page alone needs."""
