"""The search against simulated jobs."""

import contextlib
import random

import pytest

from mpidoctor.experiment.changes import Change
from mpidoctor.experiment.search import NoLongerFails, OutOfBudget, Run, Search

A, B, C = (Change(((name, "1"),)) for name in "ABC")
TCP = Change((("TCP", "1"),), is_slow=True)
USELESS = tuple(Change(((f"X{number}", "1"),)) for number in range(8))


def search(job, max_trials=12):
    subject = Search(lambda configuration, _: job(set(configuration)), max_trials, [])
    cure = None
    if subject.reproduce().failure:
        with contextlib.suppress(OutOfBudget, NoLongerFails):
            cure = subject.find_cure()
    return subject, cure


def test_two_stacked_faults_are_both_cured():
    def job(changes):
        if A not in changes:
            return Run("exit 1", "first", True, (C, A))
        return Run(None) if B in changes else Run("exit 1", "second", True, (B,))

    subject, cure = search(job)
    assert cure.configuration == (A, B)
    assert subject.trial((A, B)).passes == 2


@pytest.mark.parametrize("is_measured", [True, False])
def test_a_job_that_passes_on_any_second_run_is_not_cured(is_measured):
    runs = iter([Run("exit 1", "first", is_measured, (A, B))])
    subject, cure = search(lambda _: next(runs, Run(None)))
    assert cure is None
    assert subject.trial((B,)).runs == 0


def test_the_original_runs_again_after_a_measured_cause_is_cured():
    subject, cure = search(lambda changes: Run(None) if changes else Run("x", "c", True, (A,)))
    assert cure.configuration == (A,)
    assert (subject.trial(()).runs, subject.trial(()).passes) == (2, 0)


def test_a_change_that_is_not_needed_is_dropped():
    def job(changes):
        if B in changes:
            return Run(None)
        return (
            Run("exit 1", "second", True, (B,)) if A in changes else Run("x", "first", True, (A,))
        )

    assert search(job)[1].configuration == (B,)


def test_a_cure_that_keeps_the_network_is_preferred():
    cure = search(lambda changes: Run(None) if changes else Run("x", "c", True, (TCP, A)))[1]
    assert cure.configuration == (A,)


def test_the_fallback_is_reached_within_the_budget():
    failure = Run("x", "c", True, (*USELESS, TCP))
    subject, cure = search(lambda changes: Run(None) if TCP in changes else failure, max_trials=4)
    assert (cure.configuration, len(subject.trials())) == ((TCP,), 4)


@pytest.mark.parametrize("failure_rate", [0.1, 0.3, 0.5, 0.8])
def test_luck_is_taken_for_a_cure_less_than_one_time_in_twenty(failure_rate):
    rng = random.Random(1)

    def job(_):
        return Run("exit 1", next_changes=USELESS) if rng.random() < failure_rate else Run(None)

    results = [search(job) for _ in range(2000)]
    reproduced = [cure for subject, cure in results if subject.trial(()).failure]
    assert sum(cure is not None for cure in reproduced) < 0.05 * len(reproduced)


def test_a_real_cure_of_a_random_failure_is_still_found():
    rng = random.Random(1)

    def job(changes):
        return Run(None) if A in changes or rng.random() < 0.5 else Run("x", next_changes=(B, A))

    cures = [cure for subject, cure in (search(job) for _ in range(300)) if subject.trials()]
    assert sum(bool(cure) and cure.configuration == (A,) for cure in cures) > 0.9 * len(cures)
