"""The threat `Rules`, with its language."""
