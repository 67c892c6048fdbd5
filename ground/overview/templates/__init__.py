"""The overview's own parts, style and script."""
