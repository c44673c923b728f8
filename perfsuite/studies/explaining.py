"""`perfsuite explain`: one script, run as it is under the observer."""

import os
import signal
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import psutil

from perfsuite.checkout import interpreters, trees
from perfsuite.errors import PerfsuiteError
from perfsuite.gate import observing
from perfsuite.gate.processes.pipe import death
from perfsuite.judge import facts
from perfsuite.observations import ACTIVITIES, Fact, Observation, Observe
from perfsuite.report import facts as words
from perfsuite.report import text
from perfsuite.results.explanation import Explanation, Mistake

DEFAULT_BUDGET = 120.0
NO_TENSORFLOW = "The script used neither TensorFlow nor Keras, so no mistake was looked for."
MOST_FUNCTIONS = 3


def _project(script: Path, cwd: Path) -> Path:
    """The folder whose code is the user's."""
    start = cwd if script.is_relative_to(cwd) and cwd != Path(cwd.anchor) else script.parent
    return next((folder for folder in (start, *start.parents) if (folder / ".git").exists()), start)


def _wait(process: "subprocess.Popen[bytes]") -> list[psutil.Process]:
    """Returns what it started. A terminal sends Ctrl-C to the script too, which then reports."""
    started: set[psutil.Process] = set()
    interrupt = signal.signal(signal.SIGINT, signal.SIG_IGN)
    terminate = signal.signal(signal.SIGTERM, lambda *_: process.send_signal(signal.SIGINT))
    try:
        while process.poll() is None:
            with suppress(subprocess.TimeoutExpired, psutil.Error):
                process.wait(0.5)
                break
            with suppress(psutil.Error):
                started.update(psutil.Process(process.pid).children(recursive=True))
    finally:
        signal.signal(signal.SIGINT, interrupt)
        signal.signal(signal.SIGTERM, terminate)
    return list(started)


def _mistake(fact: Fact, project: Path) -> Mistake:
    message = words.message(fact)
    starts_with_name = message.startswith(fact.subject) and not fact.subject.startswith("the ")
    with suppress(ValueError):  # It is on another drive.
        fact = replace(fact, path=Path(os.path.relpath(project / fact.path)).as_posix())
    return Mistake(
        fact.kind,
        "fault",
        fact.path,
        fact.line,
        f"{message if starts_with_name else message[0].upper() + message[1:]}.",
        fact.seconds,
        words.remedy(fact),
        fact.gain,
        fact.is_measured,
    )


def _slowest_functions(main: Observation, breakdown: Mapping[str, float]) -> list[str]:
    """Where most of the work is other Python, the breakdown alone says nothing."""
    work = sum(breakdown.values()) - breakdown["importing"]
    slowest = sorted(main.functions.items(), key=lambda named: -named[1].alone)[:MOST_FUNCTIONS]
    listed = ", ".join(
        f"{name} ({text.duration(place.alone)})"
        for name, place in slowest
        if place.alone > max(0.1, 0.1 * work)
    )
    if not listed or breakdown["python"] < work / 2:
        return []
    return [f"The most time is spent in {listed}, with the libraries called from there."]


def _explanation(
    script: str, project: Path, status: int, processes: Sequence[Observation]
) -> Explanation:
    main = next((process for process in processes if not process.parent), None)
    if not main:
        problem = f"{script} left no observations: {death(status)}."
        return Explanation(script, 2, problems=[problem])
    seconds, sampled = main.ended - main.began, sum(main.activities.values())
    shares = main.activities if sampled else {"python": 1.0}
    scale = seconds / (sampled or 1.0)
    breakdown = {name: max(0.0, shares.get(name, 0.0)) * scale for name in ACTIVITIES}
    every_fact = (fact for process in processes for fact in process.facts)
    found = facts.faults(every_fact, seconds - breakdown["importing"])
    is_stopped = main.was_stopped or main.error == "KeyboardInterrupt"
    problems = [f"perfsuite cannot watch {what}; upgrade perfsuite." for what in main.unobserved]
    has_failed = status != 0 and not is_stopped
    if has_failed:
        problems.insert(0, f"{script} failed: {main.error[:2000] or death(status)}")
    elif main.was_stopped and breakdown["importing"] > 0.9 * seconds:
        problems.append("The budget ended while the script was still importing; raise --budget.")
    libraries = {name for process in processes for name in process.import_costs}
    notes = [] if {"tensorflow", "keras"} & libraries or problems else [NO_TENSORFLOW]
    if not (found or problems):
        notes += _slowest_functions(main, breakdown)
    if main.was_stopped:
        notes.append("The figures cover the run up to the budget. Raise --budget to see more.")
    return Explanation(
        script,
        2 if has_failed else 1 if found else 2 if problems else 0,
        seconds,
        breakdown,
        [_mistake(fact, project) for fact in found],
        is_stopped,
        problems,
        notes,
        main.stacks,
    )


def explain(
    script: Path, arguments: Sequence[str], python: str | None, budget: float | None
) -> Explanation:
    if not script.is_file():
        raise PerfsuiteError(f"{script} is not a file; name a Python script")
    if script.suffix.lower() == ".ipynb":
        raise PerfsuiteError(
            f"{script} is a notebook; export it with `jupyter nbconvert --to script`"
        )
    cwd, real = Path.cwd().resolve(), script.resolve()
    project = _project(real, cwd)
    python, _ = interpreters.choose(python, cwd, _project(cwd / "any", cwd))
    with tempfile.TemporaryDirectory(prefix="perfsuite-") as folder:
        job = Observe(
            str(project),
            str(project),
            folder,
            shadowing=trees.standard_names(path.name for path in real.parent.glob("*.py")),
            profiles=True,
            tries_remedies=True,
            budget=budget or DEFAULT_BUDGET,
        )
        variables = os.environ | observing.variables(job, os.environ.get("PYTHONPATH", ""))
        process = subprocess.Popen([python, "--", script, *arguments], env=variables)
        started = _wait(process)
        found = _explanation(str(script), project, process.wait(), observing.take_reports(job))
        for child in started if found.stopped else ():
            with suppress(psutil.Error):
                child.kill()
    return found
