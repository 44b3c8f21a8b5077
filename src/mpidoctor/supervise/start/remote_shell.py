"""Which remote shell a launcher uses, and how to put another in its place."""

from __future__ import annotations

import os
import shutil
from typing import NamedTuple

from mpidoctor.launchers import wrappers
from mpidoctor.launchers.command_line import LaunchLine
from mpidoctor.launchers.edits import edited, options_of, without_options
from mpidoctor.probe.stack import gather_stack
from mpidoctor.probe.system import System

# Where one of these is set, a launcher goes through the scheduler unless it is told otherwise.
_IN_A_SCHEDULER = (
    "SLURM_JOB_ID SLURM_JOBID PBS_JOBID LSB_JOBID PE_HOSTFILE LOADL_STEP_ID COBALT_JOBID FLUX_URI"
)
# Each list starts with the name that the launcher itself documents.
_ORTE_AGENT = ["OMPI_MCA_plm_rsh_agent", "OMPI_MCA_orte_rsh_agent", "OMPI_MCA_pls_rsh_agent"]
_PRRTE_AGENT = [f"{x}_MCA_plm_{y}_agent" for x in ("PRTE", "OMPI") for y in ("ssh", "rsh")]
_OPENMPI_METHOD = ["OMPI_MCA_plm", "PRTE_MCA_plm"]
_HYDRA_AGENT = ["HYDRA_LAUNCHER_EXEC", "HYDRA_BOOTSTRAP_EXEC"]
_HYDRA_METHOD = ["HYDRA_LAUNCHER", "HYDRA_BOOTSTRAP"]
_HYDRA_AGENT_OPTIONS = ["launcher-exec", "bootstrap-exec"]


class RemoteShell(NamedTuple):
    path: str
    arguments: list[str]
    # The settings that name it. With none, the launcher finds it on PATH.
    settings: list[str]

    @property
    def name(self) -> str:
        return os.path.basename(self.path)


def remote_shell_of(line: LaunchLine) -> RemoteShell | None:
    """Return None if the launcher uses none, or we cannot tell that it does."""
    environment = line.environment
    if line.family.name == "openmpi":
        is_orte = line.product == "Open MPI" and int((line.version or "0").split(".")[0]) < 5
        names, layers = _ORTE_AGENT if is_orte else _PRRTE_AGENT, _openmpi_settings(line)
        method, agent = _first(_OPENMPI_METHOD, layers), _first(names, layers)
        choices = [each.split() for each in (agent or "ssh : rsh").split(":")]
        names = [x for x in names if x == names[0] or _first([x], layers)]
    elif line.family.name == "hydra":
        is_intel = line.product == "Intel MPI"
        names = ["I_MPI_HYDRA_BOOTSTRAP_EXEC"] if is_intel else _HYDRA_AGENT
        methods = ["I_MPI_HYDRA_BOOTSTRAP"] if is_intel else _HYDRA_METHOD
        method = line.option_value("launcher", "bootstrap") or _first(methods, [environment])
        agent = line.option_value(*_HYDRA_AGENT_OPTIONS) or _first(names, [environment])
        choices = [[agent or method or "ssh"]]
    else:
        return None
    is_scheduled = any(map(environment.get, _IN_A_SCHEDULER.split()))
    if method not in ("ssh", "rsh") and (method or is_scheduled):
        return None
    for command, *arguments in filter(None, choices):
        if path := shutil.which(command, path=environment.get("PATH", os.defpath)):
            return RemoteShell(path, arguments, names if agent else [])
    return None


def with_stand_in(line: LaunchLine, shell: RemoteShell, stand_in: str) -> LaunchLine:
    """Return the line with `stand_in`, a file of the same name, as its remote shell."""
    if not shell.settings:
        # An agent that is chosen where we do not look then stays, and nothing is learnt.
        path = f"{os.path.dirname(stand_in)}:{line.environment.get('PATH', os.defpath)}"
        return line._replace(leading=wrappers.with_variables(line.leading, {"PATH": path}))
    line = edited(line, without_options(line, _HYDRA_AGENT_OPTIONS))
    return line.with_settings(dict.fromkeys(shell.settings, " ".join([stand_in, *shell.arguments])))


def _openmpi_settings(line: LaunchLine) -> list[dict[str, str]]:
    """Those of the command line, the environment and the files, strongest first."""
    sets = line.launcher.options.sets if line.launcher else {}
    typed = {
        sets[each.name] + each.values[0]: each.values[1]
        for each in options_of(line)
        if each.name in sets and len(each.values) == 2
    }
    filed = gather_stack(System(), line.environment, [], line.path, ask_tools=False).settings
    return [typed, line.environment, {each.name: each.value or "" for each in filed}]


def _first(names: list[str], layers: list[dict[str, str]]) -> str | None:
    return next((layer[name] for layer in layers for name in names if layer.get(name)), None)
