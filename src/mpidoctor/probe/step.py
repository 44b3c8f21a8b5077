"""Tell which job a rank of `wrap` belongs to, and which call of a launcher in it."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from .system import read_bytes
from .watch.family import stat_fields

_JOB_VARIABLES = ("SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID", "FLUX_ENCLOSING_ID", "JOB_ID")
# Innermost first: the ranks of an mpirun also have the Slurm step of their node's daemon.
_STEP_VARIABLES = (
    "PMIX_NAMESPACE",
    "OMPI_MCA_ess_base_jobid",
    "MPIRUN_ID",
    "PALS_APID",
    "ALPS_APP_ID",
    "FLUX_JOB_ID",
    "SLURM_STEP_ID",
)
_SHELL = r"(?:ba|da|k|z|t?c)?sh"
_LAUNCHER = r"mpirun.*|mpiexec.*|[op]rterun"
_DAEMON = r"[op]rted|mpispawn|hydra.*|pmi_proxy"
# What stands between a script and its ranks.
_GO_BETWEEN = rf"{_LAUNCHER}|{_DAEMON}|timeout|time"
_IN_A_TOKEN = r"-caller([0-9a-f]*)-step([0-9a-f]*)-"


class _Ancestor(NamedTuple):
    pid: int
    started: str
    words: list[str]

    @property
    def name(self) -> str:
        """Return the program's name, or that of a launcher which is itself a script."""
        program, script, *_ = map(os.path.basename, [*self.words, ""])
        return (
            script if re.fullmatch(_SHELL, program) and re.fullmatch(_LAUNCHER, script) else program
        )


def step_token(environment: Mapping[str, str]) -> str:
    """Return an ending for the rendezvous's token, so that each step gets its own watchers."""
    ancestors = list(_ancestors())
    job = next(filter(None, map(environment.get, _JOB_VARIABLES)), "")
    # A job that is queued again keeps its id.
    job = job and f"{job}.{environment.get('SLURM_RESTART_COUNT', '')}"
    call = _hydra_port(ancestors) or next(filter(None, map(environment.get, _STEP_VARIABLES)), "")
    return f"-caller{_digest(job or _script(ancestors))}-step{_digest(call and f'{job} {call}')}"


def read_step_token(rendezvous: str) -> tuple[str | None, str | None]:
    """Return the caller and the step that the name of a rendezvous holds."""
    found = re.search(_IN_A_TOKEN, os.path.basename(rendezvous))
    return (found[1] or None, found[2] or None) if found else (None, None)


def _digest(text: str) -> str:
    import zlib  # Late, since the watcher only reads tokens, and must stay small.

    return text and f"{zlib.crc32(os.fsencode(text)):08x}"


def _hydra_port(ancestors: list[_Ancestor]) -> str:
    """Return where the proxies of all nodes reach their mpiexec. No variable names the call."""
    for each in ancestors:
        line = " ".join(each.words)
        if re.search("hydra|pmi_proxy", each.name) and (
            found := re.search(r"--(?:control|upstream)-port (\S+)", line)
        ):
            return found[1]
    return ""


def _script(ancestors: list[_Ancestor]) -> str:
    """Return an id of the shell script that called the launcher, or nothing if there is none."""
    launchers = [n for n, each in enumerate(ancestors) if re.fullmatch(_LAUNCHER, each.name)]
    if not launchers and any(re.fullmatch(_DAEMON, each.name) for each in ancestors):
        return ""  # The script runs on another node.
    above = ancestors[min(launchers, default=0) :]
    callers = [x for x in above if not re.fullmatch(_GO_BETWEEN, x.name)]
    if not callers or not re.fullmatch(_SHELL, callers[0].name):
        return ""
    # At a prompt, each call is a new try.
    if all(word.startswith("-") for word in callers[0].words[1:]):
        return ""
    # A subshell has the words of its script.
    script = [each for each in callers if each.words == callers[0].words][-1]
    return f"{os.uname().nodename} {script.pid} {script.started}"


def _ancestors() -> Iterator[_Ancestor]:
    """Yield our parent, its parent and so on, as far as they can be read."""
    pid = os.getppid()
    while pid and (fields := stat_fields(pid)):
        words = os.fsdecode(read_bytes(f"/proc/{pid}/cmdline")).rstrip("\0").split("\0")
        yield _Ancestor(pid, fields[19].decode(), words)
        pid = int(fields[1])
