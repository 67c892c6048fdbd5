"""The stages of training, each a function from values to a new value."""
