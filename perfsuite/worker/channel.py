"""The wire to the gate: one JSON object a line, on what were standard input and output."""

from __future__ import annotations

import os
from json import dumps, loads
from os import _exit, read, write
from typing import Any


class Channel:
    """Unbuffered between messages, because a parent and its forked child take turns on it."""

    def __init__(self) -> None:
        self._input, self._output = os.dup(0), os.dup(1)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)

    def send(self, kind: str, **fields: Any) -> None:
        # The first newline ends whatever a killed child left half written.
        data = f"\n{dumps({'kind': kind, **fields}, default=repr, skipkeys=True)}\n".encode()
        while data:
            data = data[write(self._output, data) :]

    def receive(self) -> dict[str, Any]:
        data = b""
        while not data.endswith(b"\n"):
            chunk = read(self._input, 65536)
            if not chunk:
                _exit(0)
            data += chunk
        # Anything before the last line was meant for a child that has died.
        command: dict[str, Any] = loads(data.splitlines()[-1])
        return command
