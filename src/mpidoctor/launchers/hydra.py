"""The mpiexec of MPICH, MVAPICH and Intel MPI."""

from __future__ import annotations

from collections.abc import Mapping

from mpidoctor.launchers.family import Family
from mpidoctor.launchers.options import Option, Segment
from mpidoctor.record.shell import quote

_READ_BY_MPIEXEC = ("HYDRA_", "I_MPI_", "MPIEXEC_", "TMPDIR")
# Of Intel MPI's variables, these act before any rank starts.
_NOT_FOR_RANKS = ("HYDRA_", "MPIEXEC_", "TMPDIR", "I_MPI_HYDRA_", "I_MPI_JOB_", "I_MPI_PORT_")


class Hydra(Family):
    name = "hydra"
    command = "mpiexec"
    launcher_only_prefixes = ("HYDRA_", "MPIEXEC_")
    output_label = rb"\[\d+\] "

    def launcher_settings(self, settings: dict[str, str]) -> dict[str, str]:
        return {k: v for k, v in settings.items() if k.startswith(_READ_BY_MPIEXEC)}

    def forward(
        self, segment: Segment, settings: dict[str, str], variables: Mapping[str, str]
    ) -> Segment:
        added = [Option(["-env", *pair], "env", pair) for pair in settings.items()]
        return segment.with_options(added)

    def spell_option(self, name: str, value: str) -> str | None:
        return None if name.startswith(_NOT_FOR_RANKS) else f"-genv {name} {quote(value)}"
