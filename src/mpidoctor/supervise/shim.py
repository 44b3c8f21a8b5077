"""The shell code in front of each rank. It finds the node's watcher, then becomes the program.

It is a shell and not Python so that it costs nothing, leaves signals and the environment alone,
and starts the program whatever happens to Python. probe/watch/rendezvous.py is the other side.
"""

from __future__ import annotations

import os
import shlex
import shutil
from collections.abc import Mapping
from pathlib import Path

from mpidoctor.knowledge.launchers import Launcher
from mpidoctor.supervise.shipping import find_probe_code

# It prints a command only under Yama's scope 1, where the rank must grant ptrace from Python.
# Fifty polls of 4 ms, then polls of 100 ms: about ten seconds in all.
_MEET = """
for a in 1 2 3; do
  for d in /tmp /dev/shm {folder}; do
    d="$d/.mpidoctor-{token}-$SLURM_JOB_ID.$SLURM_STEP_ID-${{SLURMD_NODENAME:-$n}}";
    if mkdir -m 700 "$d"; then
      true >"$d/rank.$$.$r";
      "$y" -I -S -B "$p" watch "$d" {folder} "$l" {mode} "$@" </dev/null >/dev/null &
      true >"$d/watcher.$!"; break 2;
    fi;
    [ -O "$d" ] && [ ! -L "$d" ] && true >"$d/rank.$$.$r" && break 2;
  done;
done;
[ -p "$d/bell" ] && [ -O "$d" ] && echo 1<>"$d/bell";
i=0;
while [ -e "$d/rank.$$.$r" ]; do
  i=$((i + 1));
  if [ $i -lt 50 ]; then sleep 0.004; elif [ $i -lt 148 ]; then sleep 0.1;
  else rm "$d/rank.$$.$r"; fi;
  for w in "$d"/watcher.[0-9]*; do
    [ -e "$w" ] && [ ! -e "/proc/${{w##*.}}/exe" ] && rm -r "$d";
  done;
done;
[ -s "$d/permit.$$" ] && read -r c <"$d/permit.$$" && printf %s "$c"
"""
# bash retries for 15 s, and then exits with this status even under `command eval`.
_SURVIVE_REFUSED_FORK = """trap '[ $? != 254 ] || exec "$@"' EXIT; """
# bash unsets them when it is not interactive.
_KEEP_PROMPTS = (
    '{ while IFS= read -rd "" mpidoctor_entry; do '
    'case $mpidoctor_entry in PS[12]=*) export "$mpidoctor_entry";; esac; '
    "done </proc/$$/environ; } 2>/dev/null; "
)


def shim(
    folder: Path,
    token: str,
    launchers: list[Launcher],
    mode: str,
    environment: Mapping[str, str],
) -> list[str]:
    """Return the words to put before a program. The first launcher with variables set counts."""
    meet = " ".join(_MEET.format(folder=shlex.quote(str(folder)), token=token, mode=mode).split())
    rank = _first_set([launcher.rank_variable for launcher in launchers])
    local_ranks = _first_set([each.local_size_variable for each in launchers])
    # All in a subshell, so that none of our variables can overwrite one that the job exports.
    find_watcher = (
        "mpidoctor_via=$(exec 2>/dev/null; PATH=/usr/bin:/bin:$PATH; "
        f'r="{rank}"; l="{local_ranks}"; '
        f"read -r n </proc/sys/kernel/hostname; {find_probe_code()}; {meet})"
    )
    # Under `command eval`, the shell survives a fork that the process limit refuses.
    code = (
        f"command eval {shlex.quote(find_watcher)} 2>/dev/null; "
        '[ -z "$mpidoctor_via" ] || eval "exec $mpidoctor_via \\"\\$@\\""; exec "$@"'
    )
    shell = shell_for(environment)
    if shell[0] == "/bin/bash":
        prompts = _KEEP_PROMPTS if {"PS1", "PS2"} & set(environment) else ""
        code = prompts + _SURVIVE_REFUSED_FORK + code
    return [*shell, "-c", code, "mpidoctor"]


def _first_set(variables: list[str | None]) -> str:
    """Return a shell expansion that gives the first of these variables that is set."""
    expansion = ""
    for variable in reversed(list(dict.fromkeys(filter(None, variables)))):
        expansion = f"${{{variable}:-{expansion}}}"
    return expansion


def shell_for(environment: Mapping[str, str]) -> list[str]:
    """Return a shell that keeps this environment: dash drops names such as `BASH_FUNC_module%%`."""
    has_odd_names = not all(name.isidentifier() for name in environment)
    is_bash = os.path.basename(os.path.realpath("/bin/sh")) == "bash"
    if (has_odd_names or is_bash) and shutil.which("/bin/bash"):
        return ["/bin/bash", "-p"]  # -p: no start-up files, and functions pass through unread.
    return ["/bin/sh"]
