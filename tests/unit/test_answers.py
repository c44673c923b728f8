import pytest

from perfsuite.results.saved_run import Measurement
from perfsuite.suite.findings import answer_lines


def measured(test, ms, *, spread=0.02, counts=None, **params):
    seconds = ms / 1000
    stats = {"median": seconds, "q1": seconds * (1 - spread), "q3": seconds * (1 + spread)}
    info = {"items_per_second": 1 / seconds, "nbytes": 100, "counts": counts or {}}
    return Measurement(f"tests/x.py::{test}[id]", stats, params, info)


@pytest.mark.parametrize(
    ("png_ms", "spread", "ending"),
    [(20, 0.02, "."), (10.5, 0.02, ", tied with png."), (20, 0.4, ", tied with png.")],
)
def test_jpeg_is_not_ranked_with_lossless_codecs_and_noise_is_a_tie(png_ms, spread, ending):
    run = [
        measured("test_read", ms, spread=spread, codec=codec, way="tuned", data="small")
        for codec, ms in {"jpeg": 1, "raw": 10, "png": png_ms}.items()
    ]

    assert answer_lines(run) == [f"Fastest lossless codec to read: raw (100 images/s){ending}"]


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
        "Crossover by filter size, 256 square: TensorFlow at 3 to 5, a tie at 9, SciPy at 15."
    ]


def test_the_fixed_cost_of_predict():
    run = [
        measured("test_classifier", ms, batch_size=1, style=style)
        for style, ms in {"predict": 62, "predict_on_batch": 2, "xla": 1}.items()
    ]

    assert answer_lines(run) == [
        "predict's fixed cost on the classifier: 60 ms a call; xla against predict: 62.0x."
    ]


def test_the_fit_recovers_known_terms_and_needs_both_to_vary():
    def model(layers, gflops):
        counts = {"layers": layers, "flops": gflops * 1e9}
        return measured("test_scaled", 3 + 20 * gflops + layers / 2, counts=counts, style="call")

    assert answer_lines([model(n, g) for n in (2, 8) for g in (0.1, 1)]) == [
        "Latency of call: 3.0 ms +20.0 ms per GFLOP +0.50 ms per layer (R2 1.00)."
    ]
    assert answer_lines([model(2, g) for g in (1, 2, 3, 4)]) == []
