"""The two sides of a comparison: their source and their environments."""
