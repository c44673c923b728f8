"""What makes an epoch of `fit` fast, and where should augmentation run?"""

import pytest

from perfsuite.testing import check_masks_follow, check_own_randomness
from perfsuite.workloads import augmentation, training

FULL = pytest.mark.perf(tier="full")
BATCHES = 64


@pytest.mark.benchmark(group="training: an epoch of fit")
@pytest.mark.parametrize(
    "style",
    [name if name == "graph" else pytest.param(name, marks=FULL) for name in training.STYLES],
)
def test_fit(perf, perf_classifier, style):
    model = perf_classifier(size=(32, 32))
    dataset = training.make_dataset(model, BATCHES)
    before = training.loss(model, dataset)

    perf(training.fitter(model, style), dataset, items=BATCHES * training.BATCH_SIZE)

    assert training.loss(model, dataset) < before


def case(layer, way):
    marks = [pytest.mark.benchmark(group=f"augmentation: {layer}")]
    marks += [FULL] * (layer != "rotation" or way == "model_by_image")
    marks += [pytest.mark.perf(device="cpu")] * way.startswith("data")
    if layer == "crop" and way.endswith("batch"):
        reason = "Keras's RandomCrop cuts every image of a batch at one place"
        marks.append(pytest.mark.xfail(reason=reason, raises=AssertionError))
    return pytest.param(layer, way, marks=marks)


@pytest.mark.parametrize(
    ("layer", "way"),
    [case(layer, way) for layer in augmentation.LAYERS for way in augmentation.WAYS],
)
def test_augment(perf, layer, way):
    images, masks = augmentation.make_copies()
    epoch = augmentation.epoch(augmentation.LAYERS[layer](), way, images, masks)

    seen = perf(augmentation.count_images, epoch, items=len(images))

    assert seen == len(images)
    for batch, batch_masks in epoch():
        assert check_own_randomness(batch) + check_masks_follow(batch, batch_masks) == []
