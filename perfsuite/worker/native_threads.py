"""Whether a thread that Python did not start has run Python code, which no tracer sees."""

from __future__ import annotations

import ctypes
import functools
import sys
import threading
from typing import Any


@functools.cache
def _api(name: str, result: Any, *arguments: Any) -> Any:
    return ctypes.PYFUNCTYPE(result, *arguments)((name, ctypes.pythonapi))


def _next_state_number() -> int:
    """CPython numbers its thread states, and a native thread needs one to take the GIL."""
    pointer = ctypes.c_void_p
    state = _api("PyThreadState_New", pointer, pointer)(_api("PyInterpreterState_Get", pointer)())
    number: int = _api("PyThreadState_GetID", ctypes.c_uint64, pointer)(state)
    _api("PyThreadState_Clear", None, pointer)(state)
    _api("PyThreadState_Delete", None, pointer)(state)
    return number


class NativeThreads:
    """It errs towards yes: Python's own new threads count, and so does not being able to tell."""

    def __init__(self) -> None:
        self._can_tell = sys.implementation.name == "cpython" and sys.version_info >= (3, 10)
        self._start = _next_state_number() if self._can_tell else 0

    def have_run_python(self) -> bool:
        if not self._can_tell or _next_state_number() > self._start + 1:
            return True
        # Some libraries keep a thread's state for its next call.
        started = (one for one in threading.enumerate() if type(one).__name__ != "_DummyThread")
        return bool(sys._current_exceptions().keys() - {one.ident for one in started})
