"""The on-board software: inference, slots and the service."""
