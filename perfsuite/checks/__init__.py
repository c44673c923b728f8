"""Checks on pixels, records, splits, graphs and memory. Each returns a list of findings."""
