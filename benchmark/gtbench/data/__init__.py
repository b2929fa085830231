"""Private: graphs, their readers, downloads, cache and splits."""
