"""Learning in orbit: which pixels to label, and what to do with the labels."""
