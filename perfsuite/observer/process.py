"""Observing one whole Python process, from its start to its exit."""

from __future__ import annotations

import atexit
import os
import sys
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from time import perf_counter, process_time, time
from typing import NoReturn

from .. import protocol
from ..observations import JOB_VARIABLE, PARENT_VARIABLE, Observation, Observe, Prepared
from ..runtime import device, gauges, origins
from .frames import Frames
from .imports import ImportMeter
from .stacks import StackSampler


def _report(job: Observe, found: Observation | Prepared) -> None:
    path = Path(job.reports, f"{os.getpid()}.part")
    with suppress(OSError):  # The command has ended, and this process outlived it.
        path.write_bytes(protocol.encode(found))
        path.replace(path.with_suffix(".json"))


def _prepare(job: Observe) -> None:
    from ..runtime import environment

    described = environment.describe()
    origins.redirect(job.repository, job.tree, job.roots, job.shadowing)
    folder = Path(job.prepare_in)
    origins.redirect_children(job.repository, job.tree, job.roots, job.shadowing, folder)
    _report(job, Prepared(sys.executable, os.environ["PYTHONPATH"], described))


def _device_peak() -> float | None:
    with suppress(Exception):  # The framework may have shut down.
        return device.peak() if device.gpus() else None
    return None


class _Process:
    def __init__(self, job: Observe, loading_began: float) -> None:
        self._job, self._pid, self._has_ended = job, os.getpid(), False
        self._parent = int(os.environ.get(PARENT_VARIABLE) or 0)
        os.environ[PARENT_VARIABLE] = str(self._pid)
        self._meter, self._sampler = ImportMeter(), StackSampler(Frames(job.tree))
        self._epoch, self._began, self._cpu = (
            time() - perf_counter(),
            perf_counter(),
            process_time(),
        )
        self._overhead = self._began - loading_began
        # The first to be registered is the last to run.
        atexit.register(self.end)
        self._exit, os._exit = os._exit, self._exit_now
        if job.profiles:
            self._sampler.start()

    def _exit_now(self, status: int) -> NoReturn:
        try:
            self.end()
        finally:
            self._exit(status)

    def _loaded(self, found: Observation) -> Observation:
        job, files = self._job, origins.module_files(list(sys.modules))
        script = getattr(sys.modules.get("__main__"), "__file__", None) or sys.argv[0]
        files |= {"__main__": os.path.realpath(script)} if Path(script).suffix == ".py" else {}
        own = (file for file in files.values() if not origins.is_installed(file))
        found = replace(
            found,
            files=list(filter(None, (origins.project_path(file, job.tree) for file in own))),
            strays=origins.strays(files, job.repository, job.tree, job.changed_modules),
        )
        if job.lists_packages:
            from ..runtime import environment

            found = replace(found, packages=environment.used_packages())
        return found

    def end(self) -> None:
        if self._has_ended or os.getpid() != self._pid:
            return
        self._has_ended, meter = True, self._meter
        found = Observation(
            self._pid,
            self._parent,
            self._epoch + self._began,
            self._epoch + perf_counter(),
            self._overhead,
            process_time() - self._cpu - meter.cpu,
            [(self._epoch + began, self._epoch + ended) for began, ended in meter.so_far()],
            meter.by_owner(self._job.tree),
            prefix=os.path.realpath(sys.prefix),
            peak_memory=gauges.resident_peak(),
            device_memory=_device_peak(),
        )
        if self._job.profiles:
            self._sampler.stop()
            found = replace(
                found,
                functions=self._sampler.functions(),
                growth=self._sampler.growth(),
                stacks=self._sampler.stacks(),
            )
        _report(self._job, self._loaded(found))


def load() -> Observe | None:
    with suppress(KeyError, OSError):
        job: Observe = protocol.decode(Path(os.environ[JOB_VARIABLE]).read_bytes())
        return job
    return None


def start(job: Observe, loading_began: float, known_modules: Collection[str]) -> None:
    """`known_modules` are those that Python had imported by itself."""
    if job.prepare_in:
        _prepare(job)
        return
    _Process(job, loading_began)
    for name in set(job.shadowing).difference(known_modules):
        sys.modules.pop(name, None)
