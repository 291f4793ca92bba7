"""Published bounds that need no search."""
