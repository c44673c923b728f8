"""Timing models in turns, in the workers whose tests have built them."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from perfsuite.agent import protocol
from perfsuite.gate.checkout.sources import NAMES
from perfsuite.gate.experiments.benchmarks import pair, turns
from perfsuite.gate.experiments.models.model import PEAKS, TIMES, ModelItem
from perfsuite.gate.judge.item import Item, Reading
from perfsuite.gate.judge.rule import Decision
from perfsuite.gate.results.gate_result import Sample
from perfsuite.gate.sides.walk import Turn

PEAK_PROBE = protocol.Probe(("peaks",), 0.0, None, 0.0)


def _halves(item: ModelItem, way: str, arms: Sequence[Turn]) -> list[pair.Half]:
    keys = {name: model.key for name, model in zip(NAMES, item.match.both, strict=True)}
    arms = [replace(arm, test=keys[arm.side.name]) for arm in arms]
    time = item.series[TIMES[way]]
    timing = turns.Timing(
        time.goal.bound, False, lambda s: time.after(s).by_rule is not Decision.UNDECIDED
    )
    ready = pair.start(arms, model=way)
    return pair.measure(
        arms, ready, timing, PEAK_PROBE if item.series[PEAKS[way]].is_open else None
    )


def _with_gpu_memory(found: Mapping[str, Sample | str]) -> Mapping[str, Sample | str]:
    """A model's peak is what a call adds on the host and on the GPU together."""
    host, gpu = found.get("peak_memory"), found.get("device_memory")
    if not (isinstance(host, Sample) and isinstance(gpu, Sample)):
        return found
    return {**found, "peak_memory": Sample(host.base + gpu.base, host.head + gpu.head)}


class InWorkers:
    def __init__(self) -> None:
        self._halves = defaultdict[tuple[str, str], dict[str, pair.Half]](dict)

    def _reading(self, item: ModelItem) -> Reading | None:
        both = {way: [self._halves[item.id, way][name] for name in NAMES] for way in item.open_ways}
        if any(
            half.done.outcome.status == "unknown" for halves in both.values() for half in halves
        ):
            return None
        samples: dict[str, Sample | str] = {}
        for way, (base, head) in both.items():
            found = _with_gpu_memory(pair.samples(base, head, PEAK_PROBE))
            renamed = {"time": TIMES[way], "peak_memory": PEAKS[way]}
            samples |= {renamed[name]: found[name] for name in renamed.keys() & found.keys()}
        ends = {way: [half.done.outcome for half in halves] for way, halves in both.items()}
        return item.reading(
            ends, samples, [h.done.model for h in both.get("call", ()) if h.done.model]
        )

    def visit(
        self, arms: Sequence[Turn], items: Sequence[ModelItem]
    ) -> Iterator[tuple[Item, Reading]]:
        """The sides have run all their tests, so no call can change what those do."""
        for item in items:
            for way in item.open_ways:
                for arm, half in zip(arms, _halves(item, way, arms), strict=True):
                    self._halves[item.id, way][arm.side.name] = half
            is_whole = all(len(self._halves[item.id, way]) == 2 for way in item.open_ways)
            if is_whole and (reading := self._reading(item)):
                yield item, reading
