"""Signing, flashing and passes."""
