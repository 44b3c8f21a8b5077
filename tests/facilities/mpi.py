"""An MPI that is installed on this machine."""

from dataclasses import dataclass
from pathlib import Path

from tests.facilities import programs


@dataclass(frozen=True)
class Mpi:
    launcher: list[str]
    mpicc: str
    folder: Path

    def build(self, name):
        return programs.build(name, self.folder, [self.mpicc])
