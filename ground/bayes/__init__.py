"""Bayesian layers, priors and inference."""
