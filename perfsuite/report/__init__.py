"""Renders what `judge` decided."""
