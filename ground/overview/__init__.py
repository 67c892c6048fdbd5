"""A folder of what came down, as a page for operators and a catalogue of maps."""
