"""Arithmetic between columns, as a threat's `derived` or a Pipeline's own steps do it: exactly, and over intervals."""
