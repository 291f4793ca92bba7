"""All the rows that could occur, and the pairs of them that a claim is about."""
