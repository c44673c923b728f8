"""A pytest performance regression suite and gate for TensorFlow image work.

The public interface is the command line, the pytest options, marker and fixtures, and the
saved files. Modules of this package may change in any release.
"""

__all__: list[str] = []
