"""Models that calibrate or combine other fitted models."""
