"""What the flight core needs and withstands: memory, instructions, stack and fuzzing."""
