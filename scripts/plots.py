"""Draw docs/plots/ from the JSON of `perfsuite rank`: python scripts/plots.py RANKING.json..."""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import msgspec

from perfsuite.results.ranking import Ranking
from perfsuite.suite import findings
from perfsuite.suite.selecting import by, select, size_share

PLOTS = Path(__file__).parents[1] / "docs/plots"


def rate(measurement):
    return measurement.extra_info["items"] / measurement.median


def codecs(run, write_axes, read_axes):
    for way, offset in (("plain", -0.2), ("tuned", 0.2)):
        for axes, test in ((write_axes, "test_write"), (read_axes, "test_read")):
            found = by("codec", select(run, test, data="vga", way=way))
            rows = [row + offset for row in range(len(found))]
            bars = axes.barh(rows, [rate(one) for one in found.values()], 0.4, label=way)
            if test == "test_write":
                sizes = [f"{size_share(one):.0%} size" for one in found.values()]
                axes.bar_label(bars, sizes, padding=3, fontsize=8)
            axes.set_yticks(range(len(found)), found)
            axes.set(title=f"{test[5:].title()} 480x640 pairs", xlabel="pairs a second")
            axes.margins(x=0.2)
    read_axes.legend()


def crossover(run, *panels):
    for axes, size in zip(panels, (32, 128, 500), strict=True):
        for style in by("style", select(run, "test_sweep")):
            found = by("kernel", select(run, "test_sweep", size=size, style=style))
            found = dict(sorted(found.items()))
            axes.semilogy([*found], [1e3 * one.median for one in found.values()], "o-", label=style)
        axes.set(title=f"{size} square", xlabel="filter side", ylabel="ms")
    panels[0].legend()


def pipelines(run, axes):
    found = by("source", sorted(select(run, "test_source", data="medium"), key=rate))
    bars = axes.barh(list(found), [rate(one) for one in found.values()])
    axes.bar_label(bars, fmt="{:,.0f}", padding=3, fontsize=8)
    axes.set(title="1,000 triples, by source", xlabel="images a second")
    axes.margins(x=0.15)


if __name__ == "__main__":
    rankings = [msgspec.json.decode(Path(one).read_bytes(), type=Ranking) for one in sys.argv[1:]]
    measurements = [one for ranking in rankings for one in findings.measurements(ranking)]
    PLOTS.mkdir(exist_ok=True)
    for draw, columns in ((codecs, 2), (crossover, 3), (pipelines, 1)):
        figure, row = plt.subplots(
            1, columns, figsize=(10, 3.4), layout="constrained", squeeze=False
        )
        draw(measurements, *row[0])
        figure.savefig(PLOTS / f"{draw.__name__}.png", dpi=100)
    print("\n".join(findings.answer_lines(measurements)))
