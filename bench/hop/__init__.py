"""What one hop through a proxy costs. docs/benchmarks.md has the method."""
