"""Judging a mission, and writing the verdict for people and for CI."""
