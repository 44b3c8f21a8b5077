import pytest

from tests.facilities import needs
from tests.facilities.mpi import Mpi
from tests.facilities.slurm import running_slurm


@pytest.fixture(scope="session")
def openmpi(tmp_path_factory):
    needs.program("mpirun.openmpi", "openmpi-bin libopenmpi-dev")
    needs.program("mpicc.openmpi", "libopenmpi-dev")
    launcher = ["mpirun.openmpi", "--oversubscribe"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OMPI_ALLOW_RUN_AS_ROOT", "1")
        patch.setenv("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1")
        yield Mpi(launcher, "mpicc.openmpi", tmp_path_factory.mktemp("openmpi"))


@pytest.fixture(scope="session")
def mpich(tmp_path_factory):
    needs.program("mpiexec.mpich", "mpich libmpich-dev")
    needs.program("mpicc.mpich", "mpich libmpich-dev")
    return Mpi(["mpiexec.mpich"], "mpicc.mpich", tmp_path_factory.mktemp("mpich"))


@pytest.fixture(scope="session")
def slurm():
    with running_slurm() as cluster:
        yield cluster
