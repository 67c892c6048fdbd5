"""How accurate the flight models are, beside the tools of the ground: ``python -m benchmarks.accuracy``."""
