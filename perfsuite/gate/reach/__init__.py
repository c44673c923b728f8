"""Which benchmarks a change reaches. That sets their precision, never whether they are timed."""
