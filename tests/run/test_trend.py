import math
import random

import pytest

from mpidoctor import explain
from mpidoctor.detect.evidence.trend import allocated_during, steady_growth
from mpidoctor.diagnose.judge import growth_in
from mpidoctor.knowledge.loader import load_knowledge
from mpidoctor.probe.records.watch import NodeState, Process, Sample, Start, Usage
from mpidoctor.record.record import Manifest, Record
from mpidoctor.record.watch import Watch
from tests.support import ROOT, causes

SHAPES = {
    "flat": (lambda t: 100, False),
    "warm-up": (lambda t: min(t, 20) * 10, False),
    "slow warm-up that levels off": (lambda t: 500 * (1 - 2 ** (-t / 8)), False),
    "one late step": (lambda t: 100 + 300 * (t > 80), False),
    "sawtooth": (lambda t: 100 + t % 7 * 40, False),
    "sawtooth with long teeth": (lambda t: 100 + t % 50 * 10, False),
    "line": (lambda t: 100 + 3 * t, True),
    "stairs": (lambda t: 100 + t // 4 * 12, True),
    "line after a warm-up": (lambda t: min(t, 10) * 100 + 3 * t, True),
    "sawtooth on a rising floor": (lambda t: 3 * t + t % 5 * 10, True),
    "line, then shutdown": (lambda t: 3 * t * (t < 95), True),
    "line, then slowly freed": (lambda t: min(3 * t, 12 * (99 - t)), True),
    "line, freed, then other work": (lambda t: max(0, min(3 * t, 12 * (75 - t))), False),
    "up and down alike": (lambda t: 3 * min(t, 99 - t), False),
}


@pytest.mark.parametrize("name", SHAPES)
def test_only_a_rising_floor_is_growth(name):
    shape, grows = SHAPES[name]
    for seed in range(20):
        rng = random.Random(seed)
        trend = steady_growth([(t, shape(t) + rng.random() * 4) for t in range(100)], 20)
        assert (trend is not None) == grows
        assert trend is None or trend.per_second == pytest.approx(3, rel=0.15)


@pytest.mark.parametrize("allocated_at", [5, 15, 25, 35])
def test_an_array_that_is_touched_after_a_slow_start_was_not_allocated_meanwhile(allocated_at):
    heap = [(t, 3 * t) for t in range(100)]
    data = [(t, 3 * t if t < allocated_at else 400) for t in range(100)]
    assert allocated_during(steady_growth(heap, 20), heap, data) == 0


@pytest.mark.parametrize("seconds", range(100, 200, 7))
def test_a_vector_that_doubles_is_allocated_while_it_grows(seconds):
    heap = [(t, 3 * t) for t in range(1, seconds)]
    data = [(t, 2 ** math.ceil(math.log2(size))) for t, size in heap]
    trend = steady_growth(heap, 20)
    assert allocated_during(trend, heap, data) > trend.rise / 2


def test_a_slow_start_that_pins_its_pools_is_no_growing_heap():
    """A recording of a rank that died 5 s into its life, on an emulated processor."""
    assert causes(explain(ROOT / "tests/records/1-bundle-map-count-limit.tar.gz")) == [
        "map-count-limit"
    ]


def warnings_while_running(sizes):
    """`sizes` gives a rank's heap, allocated data and pinned memory at a time, in MiB."""
    watch, found = Watch(), []
    watch.add(Start("n1", 1.8e9, NodeState()))
    watch.add(Process(100, 0, "app", is_mpi=True))
    record = Record(manifest=Manifest(verb="run", mpidoctor="0", started=""), watches=[watch])
    for seconds in range(25):
        heap, data, pinned = (round(1024 * each) for each in sizes(seconds))
        usage = Usage(100, heap, heap, 0, 2 * data, data, pinned)
        watch.add(Sample(seconds, NodeState(), [usage]))
        found += [each.cause for each in growth_in(record, load_knowledge())]
    return set(found)


@pytest.mark.parametrize(("arrays", "expected"), [(0, {"heap-growth"}), (140, set())])
def test_first_arrays_in_line_with_later_growth_get_no_warning(arrays, expected):
    def sizes(t):
        return 5 + 15 * t, 25 + max(15 * t, arrays * (t >= 3)), 0

    assert warnings_while_running(sizes) == expected


@pytest.mark.parametrize(
    ("pinned", "expected"),
    [
        ([0, 0, 0, 0, 4, 14, 22, 24, 48, 48, 54, 58, 60, 67], set()),
        (range(0, 70, 5), {"regcache-growth"}),
    ],
    ids=["pools", "cache"],
)
def test_pools_that_a_slow_start_pins_are_no_growing_cache(pinned, expected):
    assert warnings_while_running(lambda t: (70, 90, pinned[min(t, 13)])) == expected
