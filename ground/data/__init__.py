"""Scenes and labels, as users have them."""
