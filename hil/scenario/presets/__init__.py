"""Satellites to start a scenario from."""
