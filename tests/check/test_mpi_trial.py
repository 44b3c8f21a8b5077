"""What the MPI trial's comparison of data shows."""

import pytest

from mpidoctor.diagnose.judge import judge
from mpidoctor.knowledge.loader import load_knowledge
from mpidoctor.record.case import Case
from mpidoctor.record.record import MpiTrial
from tests.check.nodes import record_of
from tests.support import ruled_out


@pytest.mark.parametrize(
    ("wrong_data", "confidence", "is_intact"),
    [
        ({"kept": 0, "munmap": 2, "free": 0}, "confirmed", False),
        ({"kept": 0, "munmap": 0, "free": 1}, "confirmed", False),
        # Wrong before any unmap, so something else may be broken.
        ({"kept": 2, "munmap": 2, "free": 2}, "possible", False),
        ({"kept": 0, "munmap": 0, "free": 0}, None, True),
        # It ended early, or the record is older than this test.
        ({"kept": 0}, None, False),
        ({}, None, False),
    ],
)
def test_only_wrong_data_after_an_unmap_confirms(wrong_data, confidence, is_intact):
    record = record_of([])
    world = {"processes": 2, "world_size": 2, "transports": {"rdma": 2}}
    trial = MpiTrial(compiler="mpicc", exit_status=0, wrong_data=wrong_data, **world)
    record.manifest.mpi_trial = trial
    diagnosis = judge(Case(records=[record]), load_knowledge())
    expected = [("regcache-stale", confidence)] if confidence else []
    assert [(each.cause, each.confidence) for each in diagnosis.findings] == expected
    assert any("arrived intact" in note.text for note in diagnosis.notes) == is_intact
    assert "regcache-stale" not in ruled_out(diagnosis)
