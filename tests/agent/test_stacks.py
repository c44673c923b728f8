"""The stack sampler, beside a program that frees the GIL often or has threads of its own."""

import sys
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest
import tensorflow as tf

from perfsuite.agent.observer import stacks
from perfsuite.agent.observer.frames import Frames


def sampler_that_counts(samples):
    sampler = stacks.StackSampler(Frames(str(Path(__file__).parent)), 0.001)
    sampler.listener = SimpleNamespace(
        note_line=lambda seconds: None, note_stack=lambda *sample: samples.append(sample)
    )
    return sampler


def test_a_loop_of_small_eager_ops_is_sampled():
    samples, tensor = [], tf.ones(4) * 1.0

    with sampler_that_counts(samples).running():
        for _ in range(100_000):
            tensor *= 1.0
            if len(samples) > 200:
                break

    assert len(samples) > 200


def test_the_users_threads_do_not_switch_at_the_samplers_pace():
    samples, seen, usual, done = [], [], sys.getswitchinterval(), threading.Event()
    thread = threading.Thread(target=lambda: done.wait())

    def note_the_interval():
        samples.clear()
        while len(samples) < 3:
            pass
        seen.append(sys.getswitchinterval())

    with sampler_that_counts(samples).running():
        thread.start()
        note_the_interval()
        done.set()
        thread.join()
        note_the_interval()

    assert seen == pytest.approx([stacks.THREADED_SWITCH_SECONDS, stacks.SWITCH_SECONDS])
    assert sys.getswitchinterval() == pytest.approx(usual)
