"""Speed and quality measurements; see docs/benchmarks.md."""
