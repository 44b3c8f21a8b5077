import random

import pytest

from mpidoctor import explain
from mpidoctor.detect.evidence.trend import steady_growth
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
}


@pytest.mark.parametrize("name", SHAPES)
def test_only_a_rising_floor_is_growth(name):
    shape, grows = SHAPES[name]
    for seed in range(20):
        rng = random.Random(seed)
        trend = steady_growth([(t, shape(t) + rng.random() * 4) for t in range(100)], 20)
        assert (trend is not None) == grows
        assert trend is None or trend.per_second == pytest.approx(3, rel=0.15)


def test_a_slow_start_that_pins_its_pools_is_no_growing_heap():
    """A recording of a rank that died 5 s into its life, on an emulated processor."""
    assert causes(explain(ROOT / "tests/records/1-bundle-map-count-limit.tar.gz")) == [
        "map-count-limit"
    ]
