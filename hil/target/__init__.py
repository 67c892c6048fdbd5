"""Where the flight software runs, and the limits that it runs under."""
