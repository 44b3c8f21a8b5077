"""Steps of a Slurm allocation that do not start."""

import pytest

from tests.support import MPIDOCTOR, explained, found


@pytest.mark.parametrize(
    ("step", "cause"),
    [("-n 3 true", "not-enough-slots"), ("-n 2 ./solvr", "program-not-found")],
)
def test_a_step_that_does_not_start(slurm, tmp_path, step, cause):
    record = tmp_path / "record"
    slurm.run(
        "salloc", "-N1", "-n2", *MPIDOCTOR, "run", "--out", record, "--", "srun", *step.split()
    )
    assert found(explained(record)) == [(cause, "confirmed")]
