"""Training, export and assessment at the ground station."""
