"""Synthetic inputs and models, and the operations that the suite measures on them."""
