"""Checks on pixels, records, splits, graphs and memory. Each returns a list of findings."""

from perfsuite import installation

installation.explain_missing_modules()
