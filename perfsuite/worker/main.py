"""A worker's life: put the side's tree first, then hand over to pytest."""

from __future__ import annotations

import json
import os
import sys
from pathlib import Path

from . import allocator, origins
from .channel import Channel


def main(job_path: Path) -> None:
    job = json.loads(job_path.read_text(encoding="utf-8"))
    channel = Channel()
    allocator.keep_freed_memory()
    origins.redirect(job["repository"], job["tree"], job["roots"])
    try:
        import pytest
        import pytest_benchmark  # noqa: F401
    except ImportError as error:
        sys.exit(f"{sys.executable} has no {error.name}; install pytest and pytest-benchmark there")
    from .isolation import Isolation
    from .session import Session

    sys.argv = ["pytest", *job["args"]]
    status = pytest.main(job["args"], plugins=[Isolation(job), Session(job, channel)])
    sys.stdout.flush()
    sys.stderr.flush()
    # Unloading TensorFlow takes a second, and a test's stray thread would take forever.
    os._exit(status)
