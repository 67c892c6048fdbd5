"""An emulated satellite that enforces CPU, memory and link limits."""
