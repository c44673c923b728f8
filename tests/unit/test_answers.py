import pytest

from perfsuite.results.saved_run import Measurement
from perfsuite.suite.findings import TIES, answer_lines


def measured(test, ms, *, spread=0.0, counts=None, **params):
    rounds = [ms / 1000 * (1 + spread * sign) for sign in (-1, 1) * 4]
    info = {"nbytes": 100, "counts": counts or {}}
    return Measurement(f"tests/x.py::{test}[id]", {"median": ms / 1000}, params, info, rounds)


@pytest.mark.parametrize(
    ("png_ms", "spread", "winner"),
    [
        (20, 0.02, "raw"),
        (9, 0, "a tie between raw and png"),
        (20, 0.8, "a tie between raw and png"),
    ],
)
def test_jpeg_is_not_ranked_with_lossless_codecs_and_noise_is_a_tie(png_ms, spread, winner):
    run = [
        measured(
            "test_read",
            ms,
            spread=spread * (codec == "png"),
            codec=codec,
            way="tuned",
            data="vga",
        )
        for codec, ms in {"jpeg": 1, "raw": 10, "png": png_ms}.items()
    ]

    assert answer_lines(run) == [
        f"Fastest lossless codec to read: {winner}.",
        *[TIES] * ("tie" in winner),
    ]


def test_times_that_were_not_taken_in_turn_are_never_compared():
    run = [
        Measurement(
            "x.py::test_read[id]", {"median": ms}, {"codec": codec, "way": "tuned", "data": "vga"}
        )
        for codec, ms in {"raw": 1, "png": 100}.items()
    ]

    (line,) = answer_lines(run)

    assert line.startswith("This run cannot say which codec is fastest to read.")


def test_the_smallest_codec():
    run = [
        measured("test_write", 1, counts={"bytes_on_disk": n}, codec=c, way="plain", data="small")
        for c, n in {"jpeg": 10, "png": 60, "webp": 40}.items()
    ]

    assert answer_lines(run) == [
        "Smallest lossless codec: webp, written the plain way (40% of the raw pixels)."
    ]


def test_the_crossover():
    run = [
        measured("test_sweep", ms, size=256, kernel=kernel, style=style)
        for kernel in (3, 5, 9, 15)
        for style, ms in {"xla": kernel**2, "fft_batched": 80}.items()
    ]

    assert answer_lines(run) == [
        "Crossover by filter size, 256 square: TensorFlow at 3 to 5, a tie at 9, SciPy at 15.",
        TIES,
    ]


def test_a_speed_up_has_an_interval():
    run = [
        measured("test_classifier", ms, batch_size=1, style=style)
        for style, ms in {"predict": 62, "predict_on_batch": 2, "xla": 1}.items()
    ]

    assert answer_lines(run) == [
        "Fastest call of the classifier: xla. "
        "predict_on_batch against predict: 31.0x (27.8x to 34.5x)."
    ]


def test_a_speed_up_whose_shown_interval_holds_1_is_a_tie():
    run = [
        measured("test_read", ms, spread=spread, codec="gzip", way=way, data="small")
        for way, ms, spread in (("plain", 15, 0.33), ("tuned", 10, 0))
    ]

    assert answer_lines(run)[0] == "Tuned against plain reading: gzip a tie (0.95x to 2.12x)."


def test_data_that_is_too_small_names_the_command_that_can_answer():
    def sources(data):
        times = {"pickles": 2, "tfrecord": 1}
        return answer_lines([measured("test_source", times[s], source=s, data=data) for s in times])

    (line,) = sources("small")

    assert line.endswith("This can: perfsuite rank -- --perf-tier=full -k 'test_source and medium'")
    assert sources("medium") == ["Fastest uncached source: tfrecord."]


def test_a_slope_has_an_interval_or_is_not_shown():
    def model(layers, gflops, *, per_layer=0.5, spread=0.0):
        counts, ms = {"layers": layers, "flops": gflops * 1e9}, 20 * gflops + per_layer * layers
        return measured("test_scaled", ms, spread=spread, counts=counts, style="call")

    grid = [(layers, gflops) for layers in (2, 8) for gflops in (0.1, 1)]

    assert answer_lines([model(*one) for one in grid]) == [
        "Latency of call: 15 to 25 ms a GFLOP, 0.375 to 0.625 ms a layer."
    ]
    assert answer_lines([model(layers, gflops, per_layer=1000) for layers, gflops in grid]) == [
        "Latency of call: 15 to 25 ms a GFLOP, 750 to 1,250 ms a layer."
    ]
    assert answer_lines([model(*one, spread=0.9) for one in grid]) == []
    assert answer_lines([model(2, gflops) for gflops in (1, 2, 3, 4)]) == []
