"""What crosses the link: frames, telecommands, telemetry and events."""
