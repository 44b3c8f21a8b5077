"""Slurm's srun."""

from __future__ import annotations

import re
import shlex
from collections.abc import Mapping

from mpidoctor.launchers.family import Family
from mpidoctor.launchers.options import Option, Segment

_EXPORT_ITEM = re.compile(r"""(?:"[^"]*"|'[^']*'|[^,])+""")


class Srun(Family):
    name = "srun"
    command = "srun"
    belongs_to_scheduler = True
    launcher_only_prefixes = ("SLURM_",)
    nodes_option = "nodes"
    node_list_variable = "SLURM_STEP_NODELIST"
    output_label = rb" *\d+: "

    def shares_program(self, segments: list[Segment]) -> bool:
        return bool(segments[-1].program)

    def forward(
        self, segment: Segment, settings: dict[str, str], variables: Mapping[str, str]
    ) -> Segment:
        """Make --export let the settings through from srun's own environment."""
        # sbatch --export reaches srun through the environment.
        inherited = variables.get("SRUN_EXPORT_ENV") or variables.get("SLURM_EXPORT_ENV") or "ALL"
        given = [option.values[0] for option in segment.options if option.name == "export"]
        items = _EXPORT_ITEM.findall(given[-1] if given else inherited)
        kept = [i for i in items if i.upper() != "NONE" and i.partition("=")[0] not in settings]
        if not any(item.upper() == "ALL" for item in kept):
            # By name alone, since a value may hold commas.
            kept.extend(settings)
        if kept == items:
            return segment
        value = ",".join(kept)
        others = [option for option in segment.options if option.name != "export"]
        export = Option([f"--export={value}"], "export", (value,))
        return Segment(others, segment.program).with_options([export])

    def spell_own_setting(self, name: str, value: str) -> str | None:
        if name == "SLURM_MPI_TYPE":
            return self.spell_command(f"--mpi={shlex.quote(value)}")
        return None
