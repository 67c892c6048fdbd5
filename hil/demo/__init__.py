"""A whole mission on Indian Pines."""
