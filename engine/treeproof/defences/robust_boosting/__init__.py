"""Boosting on each row's exact worst case under boxes."""
