"""The threat `Changes`, with its formulas."""
