"""Which benchmarks a change can affect. In doubt, a benchmark is reached. See docs/reach.md."""
