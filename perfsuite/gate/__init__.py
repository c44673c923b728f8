"""Supervises the workers, and spends the time budget."""
