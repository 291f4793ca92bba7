"""The one form that every tree model takes, and how it is evaluated."""
