"""What the suite measures, and its synthetic inputs and models."""

from perfsuite import installation

installation.explain_missing_modules()
