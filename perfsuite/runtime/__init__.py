"""Helpers for any process that runs the measured code: a worker, pytest itself, or a survey.

They need only the standard library and pytest, on Python 3.9 or later, and use relative imports.
They look at a framework only once the measured code has imported it.
"""
