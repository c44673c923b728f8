"""Step 1: quick pairs in forked processes, which pass a metric or make it a suspect."""

import statistics
from collections.abc import Sequence

from perfsuite.judge import signed_rank
from perfsuite.judge.rules import Rules
from perfsuite.judge.series import Phase, Series

PLAIN_TO_SEE = 0.2
"""A log ratio that two pairs in a row hardly ever show on unchanged code."""


def clears(series: Series, values: Sequence[float], rules: Rules) -> bool:
    """Whether the log ratios `values` rule out a slowdown of twice the limit."""
    limit, count, widest = series.bound(), len(values), max(map(abs, values))
    if series.repeats_exactly:
        return values[0] <= limit
    if count <= 2 and series.spec.probe:
        return widest < limit * count / 2
    if count in (3, 4):
        # Noise centred on twice the limit lands this close to zero at most one time in three.
        return widest < limit
    chance = dict(rules.clearing_looks).get(count, 0)
    return (
        chance > 0
        and signed_rank.estimate(values) < limit
        and signed_rank.p_below(values, series.bound(2)) <= chance
    )


def _two_precise_pairs_agree(series: Series, values: Sequence[float]) -> bool:
    errors = [sample.error for sample in series.counted(fresh=False)]
    return (
        len(values) == 2
        and all(error is not None and error < series.bound() / 2 for error in errors)
        and max(map(abs, values)) < series.bound()
        and statistics.fmean(values) < series.bound() / 2
    )


def _all_past(series: Series, values: Sequence[float], *, pairs: int) -> bool:
    """Whether two pairs are far past the limit, or `pairs` are past it."""
    far = series.bound() if series.repeats_exactly else max(series.bound(3), PLAIN_TO_SEE)
    return len(values) >= 2 and min(values) > (series.bound() if len(values) >= pairs else far)


def decide(series: Series, rules: Rules) -> Phase:
    if not (values := series.log_ratios(series.counted(fresh=False))):
        return "screening"
    centre, gains = signed_rank.estimate(values), [-value for value in values]
    if _all_past(series, values, pairs=4):
        return "suspect"
    if centre > series.bound() and signed_rank.p_above(values, 0) <= rules.suspicion:
        return "suspect"
    # The last pair may have met a stall, and only a long one can tell.
    if not series.needs_long_pair or series.stalls:
        if _all_past(series, gains, pairs=3):
            return "improved"
        waits_for_gain = series.repeats_exactly and -centre > series.bound()
        if not waits_for_gain and (
            clears(series, values, rules) or _two_precise_pairs_agree(series, values)
        ):
            faster = -centre > series.bound() and signed_rank.p_below(values, 0) <= rules.suspicion
            return "improved" if faster else "passed"
    return at_end(series) if len(series.samples) >= rules.most_pairs else "screening"


def at_end(series: Series) -> Phase:
    """For a metric that is still undecided when its pairs or the time run out."""
    return "suspect" if series.estimate > series.bound() else "inconclusive"


def pairs_to_next_look(series: Series, rules: Rules) -> int:
    count = len(series.counted(fresh=False))
    looks = (2, 3, *dict(rules.clearing_looks))
    return min((look - count for look in looks if look > count), default=1)
