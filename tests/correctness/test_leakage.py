"""Why was test accuracy too good? Assertions are on what evaluation really consumed."""

import pytest
import tensorflow as tf

from perfsuite.testing import check_disjoint, check_paired
from perfsuite.workloads import checkpoints


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("leakage")


@pytest.fixture(scope="module")
def evaluations(folder):
    return checkpoints.train_then_evaluate(folder)


def files(folder):
    return sorted(str(path) for path in folder.iterdir())


@pytest.mark.parametrize("recipe", ["saver_local_file_list", "tf2_weights_only"])
def test_restoring_weights_leaves_the_test_files_in_place(evaluations, folder, recipe):
    evaluation = evaluations[recipe]

    assert evaluation["steps"] == checkpoints.FILES_PER_SPLIT
    assert check_disjoint(files(folder / "train"), evaluation["consumed"]) == []
    assert sorted(evaluation["consumed"]) == files(folder / "test")


@pytest.mark.parametrize("recipe", ["saver_saved_file_list", "tf2_saved_iterator"])
def test_control_restored_input_state_feeds_training_files(evaluations, folder, recipe):
    (finding,) = check_disjoint(files(folder / "train"), evaluations[recipe]["consumed"])

    assert finding.kind == "leak"


LABELS = {image: image % 7 for image in range(20)}


def fed_by_queue(*, separately):
    with tf.Graph().as_default():
        columns = [list(LABELS), list(LABELS.values())]
        item = tf.compat.v1.train.slice_input_producer(columns, shuffle=False)
        images, labels = tf.compat.v1.train.batch(item, batch_size=4)
        with checkpoints.queue_session() as session:
            if separately:
                return zip(session.run(images), session.run(labels), strict=True)
            return zip(*session.run([images, labels]), strict=True)


def test_one_run_keeps_images_with_their_labels():
    assert check_paired(fed_by_queue(separately=False), LABELS) == []


def test_control_separate_runs_take_different_batches():
    (finding,) = check_paired(fed_by_queue(separately=True), LABELS)

    assert finding.message.startswith("4 of 4 images came with another's label")


def test_splitting_before_shuffling_is_disjoint_over_epochs():
    items = tf.data.Dataset.range(100)
    train, test = items.take(80).shuffle(80, seed=1).repeat(3), items.skip(80)

    assert check_disjoint(train.as_numpy_iterator(), test.as_numpy_iterator()) == []


def test_control_shuffling_before_splitting_overlaps():
    items = tf.data.Dataset.range(100).shuffle(100, seed=1)
    train, test = items.take(80), items.skip(80)

    (finding,) = check_disjoint(train.as_numpy_iterator(), test.as_numpy_iterator())

    assert finding.kind == "leak"
