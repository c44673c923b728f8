"""Measure each tuned way against the plain one, alternating them so that drift cancels."""

import statistics
import tempfile
from functools import partial
from pathlib import Path

from perfsuite.worker import device
from perfsuite.worker.warmup import timed
from perfsuite.workloads import images, inference, kernels, models, pipelines, records
from perfsuite.workloads.codecs import CODECS

ROUNDS = 11


def race(name, target, plain, tuned):
    def seconds(call):
        return timed(lambda: (call(), device.sync()))

    rounds = [(seconds(plain), seconds(tuned)) for _ in range(2 + ROUNDS)][2:]
    low, ratio, high = statistics.quantiles(slow / fast for slow, fast in rounds)
    slow, fast = (1000 * statistics.median(side) for side in zip(*rounds, strict=True))
    figures = f"{slow:.3g} ms | {fast:.3g} ms | {ratio:.1f}x ({low:.1f} to {high:.1f})"
    print(f"| {name} | {figures} | {target}x{'' if ratio >= target else ', missed'} |", flush=True)


def read_plain(shards):
    return pipelines.fingerprints((i[None], m[None]) for i, m in records.read_plain(shards))


def main(folder):
    print("| Work | Plain | Tuned | Speed-up (quartiles) | Target |\n|---|---|---|---|---|")
    inputs = kernels.make_inputs(500)
    for style in ("xla", "xla_fused"):
        with (
            kernels.conv_pool("fft_per_filter", *inputs) as plain,
            kernels.conv_pool(style, *inputs) as tuned,
        ):
            race(f"conv + pool at 500, `{style}`", 15, plain, tuned)
    pairs = [(one.image, one.mask) for one in images.make_triples(8, size=(128, 192))]
    for codec, repeats in (("png", 6), ("webp", 1)):
        job = (pairs * repeats, folder, CODECS[codec])
        writers = (partial(write, *job) for write in (records.write_plain, records.write_tuned))
        race(f"write {len(job[0])} pairs, {codec}", 1.6, *writers)
    for codec in CODECS:
        shards = records.write_tuned(pairs * 32, folder / codec, CODECS[codec], shards=2)
        tuned = partial(pipelines.fingerprints, records.read_tuned(shards))
        race(f"read {shards.count} pairs, {codec}", 1.5, partial(read_plain, shards), tuned)
    for model in (models.make_classifier(), models.make_segmenter()):
        batch = inference.make_batch(model)
        styles = (partial(inference.caller(model, style), batch) for style in ("predict", "xla"))
        race(f"one image, {model.name}, `xla`", 4, *styles)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
