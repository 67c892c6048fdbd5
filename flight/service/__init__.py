"""The on-board service: captures in, products down, models up."""
