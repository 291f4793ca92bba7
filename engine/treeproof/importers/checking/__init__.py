"""Checking that an ensemble answers as the user's own model does, wherever a threat can take a row."""
