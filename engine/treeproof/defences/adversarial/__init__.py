"""Boosting with LightGBM on a list of each row's perturbations."""
