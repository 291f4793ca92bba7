"""The one form that every threat takes on a table: the moves that each row may make, and their costs."""
