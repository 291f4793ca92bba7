"""The compiled search for one row and one target class. `layout` defines its terms."""
