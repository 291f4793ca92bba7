"""Published robust learners, to compare with."""
