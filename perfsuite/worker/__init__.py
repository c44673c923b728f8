"""Code that runs inside the measured interpreter.

It needs only the standard library, pytest and pytest-benchmark, on Python 3.9 or later, and uses
relative imports. It looks at a framework only once the tests have imported it.
"""
