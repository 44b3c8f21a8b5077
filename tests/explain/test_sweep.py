"""Score `explain` on the logs that `make sweep` recorded."""

import functools

import pytest

from benchmarks import accuracy
from lab.sweep import text
from lab.sweep.stacks import KEPT_FOR_TESTING
from mpidoctor.knowledge.loader import load_knowledge
from tests.support import ROOT

CORPUS = ROOT / "tests" / "sweep"
SPLITS = ("fit", "test")
# In percent. Raise them as `python benchmarks/accuracy.py tests/sweep/SPLIT` improves.
FLOORS = {
    "first finding right, decidable cases": {"fit": 98, "test": 89},
    "right cause in the first three, labelled faults": {"fit": 90, "test": 85},
    "no likely finding, decidable 'none' cases": {"fit": 100, "test": 100},
    "likely findings that are right": {"fit": 99, "test": 97},
    "decidable faults answered likely": {"fit": 65, "test": 54},
}


@functools.cache
def cases(split):
    return accuracy.read_cases(CORPUS / split)


@functools.cache
def scores(split):
    return [accuracy.score(case, accuracy.explain(case, CORPUS / split)) for case in cases(split)]


@pytest.mark.parametrize("split", SPLITS)
@pytest.mark.parametrize("measure", FLOORS)
def test_accuracy_is_not_below_its_floor(measure, split):
    outcomes = [score[measure] for score in scores(split) if measure in score]
    assert 100 * sum(outcomes) / len(outcomes) >= FLOORS[measure][split]


@pytest.mark.parametrize("split", SPLITS)
def test_a_release_or_application_is_on_one_side_of_the_split(split):
    for case in cases(split):
        names = {f"{case['stack']}-{case['release']}", case["application"]}
        assert case["split"] == split == ("test" if names & KEPT_FOR_TESTING else "fit")


def test_cases_are_distinct_and_name_known_causes():
    both = cases("fit") + cases("test")
    assert len({case["id"] for case in both}) == len(both)
    assert len({text.words(case["log"]) for case in both}) == len(both)
    assert {cause for case in both for cause in case["causes"]} <= {
        "none",
        *load_knowledge().causes,
    }
