"""A user's table as one matrix of floats, and the way back to their own dtypes."""
