"""A claim about all inputs as a question for the search: one row that holds both rows of a pair."""
