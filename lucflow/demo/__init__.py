"""A generated landscape, for the demo, the tests and the benchmarks."""
