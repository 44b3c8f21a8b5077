"""Each MPI call is named in a stripped program, with the lab's newer libraries."""

import pytest

from tests.facilities.guest import lab_part
from tests.facilities.standing import STEPS, build, mpi_call, stacks_at_each_step

VARIABLES = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_CC": "gcc",
    "MPICH_CC": "gcc",
}


@pytest.mark.parametrize(("name", "options"), [("ompi5", ["--oversubscribe"]), ("mpich", [])])
def test_each_call_is_named(tmp_path, monkeypatch, name, options):
    for variable, value in VARIABLES.items():
        monkeypatch.setenv(variable, value)
    tools = lab_part(f"stacks/{name}") / "bin"
    program = build([tools / "mpicc"], "standing.c", tmp_path, "-O2", "-s")
    steps = stacks_at_each_step([tools / "mpiexec", *options, "-np", "2", program], tmp_path)
    # This MPICH's MPI_Finalize waits for nobody.
    for wanted, (_, _, stack) in zip(STEPS[:-1], steps):
        call, caller = mpi_call(stack)
        assert (call, caller.module) == (wanted, str(program))
    steps.close()
