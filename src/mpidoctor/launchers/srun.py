"""Slurm's srun."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Mapping

from mpidoctor.launchers.family import Family
from mpidoctor.launchers.lookup import EXEC, EXEC_FOUND, search_code
from mpidoctor.launchers.options import Option, Segment

_JOB_NAME = "SLURM_JOB_NAME"
_EXPORT_ITEM = re.compile(r"""(?:"[^"]*"|'[^']*'|[^,])+""")


class Srun(Family):
    name = "srun"
    command = "srun"
    belongs_to_scheduler = True
    launcher_only_prefixes = ("SLURM_",)
    nodes_option = "nodes"
    folder_option = "chdir"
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

    def start_code(self, segment: Segment, environment: Mapping[str, str]) -> str:
        """slurmstepd gives a program its whole path as its name, where it can."""
        code, name = "", segment.program[0]
        if _JOB_NAME in environment and segment.value_of("job-name") is None:
            code = f"{_JOB_NAME}={shlex.quote(environment[_JOB_NAME])}; "
        if name.startswith("."):
            code += search_code('"$(pwd -P)"', EXEC_FOUND)
        elif not name.startswith("/"):
            code += search_code("$PATH", EXEC_FOUND) + ("" if "/" in name else search_code("."))
        return code + EXEC

    def search_folders(self, segment: Segment, path: list[str]) -> list[str]:
        return [*path, "."]

    def naming_options(
        self, segments: list[Segment], environment: Mapping[str, str]
    ) -> list[Option]:
        """A step is named after its program. So is a new job, unless the environment names it."""
        options = [option for segment in segments for option in segment.options]
        is_in_job = "SLURM_JOB_ID" in environment
        # Inside a job, %x in a file's name is the job's name, and the option would change it.
        is_used = any("%x" in value for option in options for value in option.values)
        is_named = any(option.name == "job-name" for option in options)
        if is_named or (is_used if is_in_job else _JOB_NAME in environment):
            return []
        name = os.path.basename(next(each.program[0] for each in segments if each.program))
        return [Option([f"--job-name={name}"], "job-name", (name,))]

    def sends_program(self, options: list[Option], environment: Mapping[str, str]) -> bool:
        return "SLURM_BCAST" in environment or any(option.name == "bcast" for option in options)

    def spell_own_setting(self, name: str, value: str) -> str | None:
        if name == "SLURM_MPI_TYPE":
            return self.spell_command(f"--mpi={shlex.quote(value)}")
        return None
