"""Train, checkpoint, then evaluate in a new process, reporting the files that were consumed.

Run as a module: `python -m perfsuite.workloads.checkpoints FOLDER` evaluates every recipe.
"""

import json
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import tensorflow as tf

v1 = tf.compat.v1

FILES_PER_SPLIT = 6
SAVER_RECIPES = ("saver_local_file_list", "saver_saved_file_list")
TF2_RECIPES = ("tf2_weights_only", "tf2_saved_iterator")


@contextmanager
def queue_session(prepare: Callable[[Any], object] = lambda session: None) -> Iterator[Any]:
    """A session on the default graph, initialised, then prepared, with its queue runners going."""
    with v1.Session() as session:
        session.run([v1.global_variables_initializer(), v1.local_variables_initializer()])
        prepare(session)
        coordinator = v1.train.Coordinator()
        threads = v1.train.start_queue_runners(session, coordinator)
        try:
            yield session
        finally:
            coordinator.request_stop()
            coordinator.join(threads)


def _run_saver(recipe: str, pattern: str, prefix: str, *, restore: bool) -> tuple[list[str], int]:
    with tf.Graph().as_default():
        if recipe == "saver_saved_file_list":
            # What match_filenames_once was before its variable became a local one.
            files = v1.Variable(tf.io.matching_files(pattern), validate_shape=False, name="files")
        else:
            files = tf.io.match_filenames_once(pattern)
        queue = v1.train.string_input_producer(tf.convert_to_tensor(files), shuffle=False)
        name, _ = v1.WholeFileReader().read(queue)
        steps = v1.Variable(0, name="steps")
        train = steps.assign_add(FILES_PER_SPLIT)
        saver = v1.train.Saver()
        with queue_session(lambda session: restore and saver.restore(session, prefix)) as session:
            consumed = [session.run(name).decode() for _ in range(FILES_PER_SPLIT)]
            if not restore:
                session.run(train)
                saver.save(session, prefix, write_meta_graph=False, write_state=False)
            return consumed, int(session.run(steps))


def _run_tf2(recipe: str, pattern: str, prefix: str, *, restore: bool) -> tuple[list[str], int]:
    iterator = iter(tf.data.Dataset.list_files(pattern, shuffle=False).repeat())
    steps = tf.Variable(0)
    saved = {"iterator": iterator} if recipe == "tf2_saved_iterator" else {}
    checkpoint = tf.train.Checkpoint(steps=steps, **saved)
    if restore:
        checkpoint.read(prefix).assert_consumed()
    # Training stops part-way through an epoch.
    count = FILES_PER_SPLIT if restore else FILES_PER_SPLIT // 2
    consumed = [next(iterator).numpy().decode() for _ in range(count)]
    if not restore:
        steps.assign_add(FILES_PER_SPLIT)
        checkpoint.write(prefix)
    return consumed, int(steps)


def _run_all(folder: Path, split: str) -> dict[str, Any]:
    results = {}
    for recipe in SAVER_RECIPES + TF2_RECIPES:
        run = _run_saver if recipe in SAVER_RECIPES else _run_tf2
        consumed, steps = run(
            recipe, str(folder / split / "*"), str(folder / recipe), restore=split == "test"
        )
        results[recipe] = {"consumed": consumed, "steps": steps}
    return results


def train_then_evaluate(folder: Path) -> dict[str, Any]:
    """For each recipe: the files that evaluation `consumed`, and the `steps` it restored."""
    for split in ("train", "test"):
        (folder / split).mkdir()
        for index in range(FILES_PER_SPLIT):
            (folder / split / f"{index}.bin").write_bytes(split.encode())
    _run_all(folder, "train")
    command = [sys.executable, "-m", __name__, str(folder)]
    done = subprocess.run(command, stdout=subprocess.PIPE, check=True, timeout=300)
    return dict(json.loads(done.stdout.splitlines()[-1]))


if __name__ == "__main__":
    print(json.dumps(_run_all(Path(sys.argv[1]), "test")))
