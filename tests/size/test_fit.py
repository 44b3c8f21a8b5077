"""The fit, on seeded programs whose memory is known."""

import random
from itertools import combinations

import pytest

from mpidoctor.sizing.algebra import Region, dot, least_squares
from mpidoctor.sizing.model import Model, Reading
from mpidoctor.sizing.next_run import deciding_run
from mpidoctor.sizing.terms import Shape

MIB = 1 << 20


def reading(rule, work, ranks, noise=lambda: 1):
    sizes = [rule(work, ranks, rank) * noise() for rank in range(ranks)]
    return Reading(Shape(work, ranks, ranks), sizes, 0, sum(sizes), 0)


def program(rng):
    """A rule with a random choice of the terms, at a work of about 1."""
    fixed, share, surface, whole, root, peer = (
        rng.uniform(0, most) * MIB * (rng.random() < 0.6) for most in (80, 900, 90, 90, 300, 2)
    )
    return lambda work, ranks, rank: (
        MIB
        + fixed
        + share * work / ranks
        + surface * (work / ranks) ** (2 / 3)
        + (whole + root * (rank == 0)) * work
        + peer * ranks
    )


@pytest.mark.parametrize("seed", range(60))
def test_the_interval_holds_the_truth_whatever_the_records(seed):
    rng = random.Random(seed)
    rule, shapes = program(rng), [(w, p) for w in (0.25, 0.5, 1) for p in (1, 2, 4, 6)]
    done = rng.sample(shapes, rng.randint(2, 5))
    model = Model([reading(rule, *each, lambda: rng.uniform(0.99, 1.01)) for each in done])
    truth = reading(rule, rng.choice([1, 8, 50]), rng.choice([2, 8, 64]))
    peaks = model.at(truth.shape)
    assert (model.miss, model.is_steep) == (0, False)
    assert peaks.node.low <= truth.node_private <= peaks.node.high
    assert peaks.largest_rank.low <= max(truth.private) <= peaks.largest_rank.high
    assert peaks.node.low <= peaks.node.best <= peaks.node.high


@pytest.mark.parametrize("seed", range(20))
def test_four_records_put_the_estimate_within_a_tenth(seed):
    rule = program(random.Random(seed))
    model = Model([reading(rule, w, p) for w, p in ((0.25, 4), (1, 4), (1, 2), (0.5, 8))])
    truth = reading(rule, 8, 16)
    assert model.at(truth.shape).node.best == pytest.approx(truth.node_private, rel=0.1)


@pytest.mark.parametrize("seed", range(20))
def test_the_simplex_finds_the_best_corner(seed):
    rng = random.Random(seed)
    rows = [[rng.choice([1, rng.uniform(0.1, 9)]) for _ in range(3)] for _ in range(3)]
    inside, gains = [rng.uniform(0, 5) for _ in range(3)], [rng.uniform(-1, 1) for _ in range(3)]
    wanted = [dot(row, inside) for row in rows]
    planes = [(row, value + side) for row, value in zip(rows, wanted) for side in (-1, 1)]
    planes += [([float(axis == each) for each in range(3)], 0) for axis in range(3)]
    corners = (
        least_squares(list(zip(*(row for row, _ in three))), [value for _, value in three])
        for three in combinations(planes, 3)
    )
    best = max(
        dot(gains, x)
        for x in filter(None, corners)
        if min(x) > -1e-5 and all(abs(dot(r, x) - v) < 1 + 1e-5 for r, v in zip(rows, wanted))
    )
    assert dot(gains, Region(rows, wanted, 1).extreme(gains)) == pytest.approx(best, abs=1e-3)


def test_a_region_without_a_point_tells_the_least_miss():
    region = Region([[1], [1]], [10, 16], 1)
    assert (region.is_empty, region.miss) == (True, pytest.approx(3))


@pytest.mark.parametrize("holder", [0, 3])
def test_one_ranks_whole_copy_is_told_from_the_shares_by_two_records(holder):
    def rule(work, ranks, rank):
        return (20 + 800 * work / ranks + 400 * work * (rank == holder)) * MIB

    truth = reading(rule, 8, 16)
    peaks = Model([reading(rule, 0.5, 4), reading(rule, 1, 4)]).at(truth.shape)
    assert peaks.largest_rank.best == pytest.approx(max(truth.private), rel=0.02)
    assert peaks.node.best == pytest.approx(truth.node_private, rel=0.02)


def test_a_small_rank_0_that_will_outgrow_the_others_is_seen():
    def rule(work, ranks, rank):
        return (20 + (1600 * work / ranks if rank else 100 * work)) * MIB

    model = Model([reading(rule, w, p) for w, p in ((0.5, 4), (1, 4), (1, 8))])
    assert model.at(Shape(8, 64, 64)).largest_rank.best == pytest.approx(820 * MIB, rel=0.02)


@pytest.mark.parametrize("is_whole", [False, True])
def test_the_run_that_is_named_tells_a_share_from_a_whole_copy(is_whole):
    def rule(work, ranks, _rank):
        return (20 + 800 * work / (4 if is_whole else ranks)) * MIB

    done, truth = [reading(rule, w, 4) for w in (0.25, 0.5, 1)], reading(rule, 8, 32)
    before = Model(done).at(truth.shape).node
    named = deciding_run(Model(done), truth.shape)
    after = Model([*done, reading(rule, named.work, named.ranks)]).at(truth.shape).node
    assert named.ranks != 4 and named.work < 8
    assert before.high / before.low > 7 > 2.5 > after.high / after.low
    assert after.best == pytest.approx(truth.node_private, rel=0.02)


@pytest.mark.parametrize("power", [1.5, 2, 3])
def test_memory_that_outgrows_the_work_is_noticed_and_covered(power):
    def rule(work, ranks, _rank):
        return (5 + 2000 * work**power / ranks) * MIB

    model, truth = Model([reading(rule, 0.5, 4), reading(rule, 1, 4)]), reading(rule, 4, 4)
    peak = model.at(truth.shape).node
    assert model.is_steep
    assert peak.low <= truth.node_private <= peak.high


def test_ranks_that_peak_at_different_times_are_not_added_up():
    done = [Reading(Shape(w, 4, 4), [100 * w * MIB] * 4, 0, 250 * w * MIB, 0) for w in (1, 2)]
    peak = Model(done).at(Shape(16, 4, 4)).node
    assert peak.best == pytest.approx(4000 * MIB, rel=0.01)
    assert peak.high >= 6400 * MIB


def test_peaks_that_met_in_one_record_are_expected_to_meet():
    done = [
        Reading(Shape(w, 4, 4), [100 * w * MIB] * 4, 0, node * MIB, 0)
        for w, node in ((1, 400), (2, 650))
    ]
    assert Model(done).at(Shape(16, 4, 4)).node.best == pytest.approx(6400 * MIB, rel=0.01)
