"""Columns that formulas tie together. They are searched by branching on their ranges, and are never multiplied out."""
