"""Real servers and realistic files, for the tests, the benchmarks and the demo."""
