"""How a job was started."""

from typing import Optional

from msgspec import Struct

from mpidoctor.probe.records.node import Limit
from mpidoctor.probe.records.stack import Mpi
from mpidoctor.record import shell
from mpidoctor.record.allocation import Allocation


class Container(Struct, frozen=True, omit_defaults=True):
    """The container that a command line names."""

    # apptainer, singularity, shifter or pyxis.
    runtime: str = ""
    image: Optional[str] = None
    # The launcher's, or under srun the one on PATH.
    host_mpi: Optional[Mpi] = None


class Submission(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """How the job was started, and what the starting shell had."""

    command: list[str] = []
    # The same for a shell, if `command` cannot hold it because a word is not UTF-8.
    shell_line: Optional[str] = None
    # The family's name, such as srun or openmpi; None with no launcher or an unknown one.
    launcher: Optional[str] = None
    # As it calls itself: Slurm, Open MPI, PRRTE, Hydra or Intel MPI.
    launcher_product: Optional[str] = None
    launcher_version: Optional[str] = None
    launcher_path: Optional[str] = None
    container: Optional[Container] = None
    host: Optional[str] = None
    limits: dict[str, Limit] = {}
    # From `scontrol show config`: PropagateResourceLimits, VSizeFactor, MpiDefault and so on.
    slurm: dict[str, str] = {}
    # Under another scheduler. Outside an allocation, it only names the cluster's.
    allocation: Optional[Allocation] = None
    is_outside_allocation: bool = False
    # What `srun --mpi=list` offers.
    pmi_types: list[str] = []

    @property
    def line(self) -> str:
        return self.shell_line or shell.join(self.command)
