"""The radio between the satellite and its ground station, in simulated time."""
