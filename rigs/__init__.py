"""What tests and benchmarks both use: small satellites, captures, builds and measurements."""
