"""The one exception that reaches users without a traceback."""


class PerfsuiteError(ValueError):
    """Bad input or usage. The message names the cause and the remedy."""
