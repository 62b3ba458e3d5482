"""Made-up studies and derivatives, and readers of public data, for tests and benchmarks."""
