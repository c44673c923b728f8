"""One comparison, from start to result."""

import time
from dataclasses import replace

from perfsuite.gate import collecting, pinning, roster, workspace
from perfsuite.gate.bench import Bench
from perfsuite.gate.conclusion import conclude
from perfsuite.gate.interruption import INTERRUPTED, interruptible
from perfsuite.gate.request import Request
from perfsuite.gate.schedule import Schedule
from perfsuite.gate.side import Side
from perfsuite.report.progress import Step
from perfsuite.results.gate_result import Result


def _bench(space: workspace.Workspace) -> Bench:
    chosen = space.chosen
    launches = {name: space.launch(name) for name in workspace.NAMES}
    fork = chosen.fork and chosen.device != "gpu"
    sides = (Side(name, replace(one, fork=fork), space.reaper) for name, one in launches.items())
    bench = Bench(*sides, exclusive=chosen.exclusive)
    for side in bench.sides:
        side.on_strays = lambda: collecting.refuse_strays(space, bench)
    return bench


def run(request: Request) -> Result:
    """Raises PerfsuiteError for bad input. An interrupted run returns what it had measured."""
    began = time.monotonic()
    with interruptible(), workspace.prepared(request) as space:
        pinning.follow_pins(space)
        bench, shard = _bench(space), request.shard
        entries: list[roster.Entry] = []
        paths: list[str] = []
        problems = []
        try:
            for name in workspace.NAMES:
                workspace.set_up(space, name)
            started, budget = time.monotonic(), space.chosen.budget
            request.show(Step("collecting", 0, 0, None, budget))
            entries, paths = collecting.collect(space, bench)
            if shard:
                shard = replace(shard, digest=roster.digest(entries, *space.identity()))
                entries = roster.share(entries, shard)
            if request.slowed:
                bench.head.slowdowns = {entry.id: 2 * entry.time.limit for entry in entries}
            start_cost, shards = time.monotonic() - started, shard.count if shard else 1
            schedule = Schedule(bench, entries, started + budget, start_cost, shards, request.show)
            schedule.run() if request.confirm else schedule.run_unconfirmed()
            for side in bench.sides:
                side.stop()
        except KeyboardInterrupt:
            problems.append(INTERRUPTED)
        finally:
            for side in bench.sides:
                side.kill()
        seconds = time.monotonic() - began
        return conclude(
            space, bench, entries, paths=paths, problems=problems, shard=shard, seconds=seconds
        )
