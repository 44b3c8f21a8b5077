from tests.live.conftest import mpich, openmpi, slurm

__all__ = ["mpich", "openmpi", "slurm"]
