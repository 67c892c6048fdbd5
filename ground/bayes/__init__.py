"""Bayesian networks: their parts (`modules`), and the stages that fit, query and compress them."""
