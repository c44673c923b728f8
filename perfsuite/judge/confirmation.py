"""Step 2: fresh pairs, from several generations of interpreters, convict or clear a suspect."""

import math
import statistics
from collections import defaultdict
from collections.abc import Sequence

from perfsuite.judge import interpreters, screening, signed_rank
from perfsuite.judge.rules import Rules
from perfsuite.judge.series import Phase, Series


def _by_generation(series: Series) -> list[float]:
    groups = defaultdict(list)
    for sample in series.counted(fresh=True):
        groups[sample.generation].append(sample)
    return [statistics.median(series.log_ratios(group)) for group in groups.values()]


def _is_large(series: Series, values: Sequence[float], rules: Rules) -> bool:
    least = min([*values, *series.log_ratios(series.counted(fresh=False))])
    # One batch that another program held up can make a whole pair look slow.
    errors = (sample.error or 0 for sample in series.counted(fresh=True))
    is_clear = statistics.fmean(values) > series.bound() + statistics.fmean(errors)
    return (
        is_clear
        and least > series.bound(2)
        and any(
            len(values) >= pairs and least > math.log(ratio) for pairs, ratio in rules.large_effects
        )
    )


def _generations_agree(centres: Sequence[float]) -> bool:
    """Forks of one interpreter share its bias, so each generation counts as one observation."""
    return len(centres) >= 3 and signed_rank.mean_is_above_zero(centres)


def _convicts(series: Series, values: Sequence[float], rules: Rules, false_alarms: float) -> bool:
    centres = _by_generation(series)
    if len(centres) < 2 or signed_rank.estimate(values) <= series.bound():
        return False
    if series.repeats_exactly:
        return len(values) >= rules.exact_pairs
    if _is_large(series, values, rules):
        return True
    share = dict(rules.convicting_looks).get(len(values) - rules.fewest_to_convict(false_alarms), 0)
    return signed_rank.p_above(values, 0) <= false_alarms * share and _generations_agree(centres)


def decide(series: Series, rules: Rules, false_alarms: float) -> Phase:
    """`false_alarms` is this metric's share of the run's."""
    values = series.log_ratios(series.counted(fresh=True))
    if _convicts(series, values, rules, false_alarms) or interpreters.convict(series, false_alarms):
        return "regressed"
    # A suspect has shown a slowdown once, so it takes more to pass it than two lucky pairs.
    enough = len(values) >= (1 if series.repeats_exactly else 2 if series.spec.probe else 4)
    if enough and screening.clears(series, series.counted(fresh=True), rules):
        return "passed"
    last_look = rules.fewest_to_convict(false_alarms) + rules.convicting_looks[-1][0]
    if len(values) < last_look:
        return "suspect"
    # A change just under the limit would never be decided, and it may go either way.
    is_within = signed_rank.estimate(values) <= series.bound()
    is_bounded = signed_rank.p_below(values, series.bound(2)) <= rules.clearing_looks[-1][1]
    return "passed" if is_within and is_bounded and screening.may_pass(series) else "inconclusive"


def pairs_to_next_look(series: Series, rules: Rules, false_alarms: float) -> int:
    least = min(series.log_ratios(series.relevant))
    looks = [pairs for pairs, ratio in rules.large_effects if least > math.log(ratio)]
    needed = (
        rules.exact_pairs
        if series.repeats_exactly
        else min([*looks, rules.fewest_to_convict(false_alarms)])
    )
    return max(1, needed - len(series.counted(fresh=True)))
