"""What the suite measures, and its synthetic inputs and models."""
