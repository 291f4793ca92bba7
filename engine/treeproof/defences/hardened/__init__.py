"""Refitting a user's own estimator against a threat."""
