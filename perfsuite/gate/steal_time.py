"""Processor time that a virtual machine asked for, and that its host gave to other guests."""

import psutil

NOTABLE = 0.1


class StealTime:
    """Counts from its creation. Only Linux reports any."""

    def __init__(self) -> None:
        self._start = psutil.cpu_times()

    def share(self) -> float:
        now = psutil.cpu_times()
        used = now.user + now.system - self._start.user - self._start.system
        stolen: float = getattr(now, "steal", 0) - getattr(self._start, "steal", 0)
        return stolen / (stolen + used) if stolen > 0 else 0.0


def notes(share: float, *, undecided: bool) -> list[str]:
    if not undecided or share < NOTABLE:
        return []
    return [
        f"This virtual machine's host held back {share:.0%} of the processor time that the run "
        "asked for (steal time), which makes timings noisy. A quieter runner decides sooner."
    ]
