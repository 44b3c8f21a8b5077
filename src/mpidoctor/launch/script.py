"""Job scripts and site wrappers: commands that call the launcher themselves."""

from __future__ import annotations

import os
import re
import shlex
import shutil
from typing import NamedTuple

from mpidoctor.errors import InputError
from mpidoctor.knowledge.schema import Knowledge
from mpidoctor.launch import identify, wrappers
from mpidoctor.launch.command_line import LaunchLine, read_command_line
from mpidoctor.launch.options import MARK, Segment

_SUBMITTERS = ("sbatch", "salloc")
_SHELLS = ("sh", "bash", "dash", "ksh", "zsh", "csh", "tcsh")
_LARGEST_BYTES = 1 << 20
_WORD = re.compile(r"(?<![\w.-])[\w./${}+-]*(?:run|exec|_rsh)[\w.-]*")
_SLURM_FILES = ("/etc/slurm/slurm.conf", "/etc/slurm-llnl/slurm.conf", "/run/slurm/conf/slurm.conf")


class Script(NamedTuple):
    path: str
    # sbatch or salloc, when the user's own command queues it.
    submitter: str | None
    directives: list[str]
    # The lines that name a launcher, each from that name on.
    launches: list[str]

    @property
    def launcher_words(self) -> list[str]:
        return list(dict.fromkeys(_WORD.findall(launch)[0] for launch in self.launches))


def read_job(words: list[str], knowledge: Knowledge, needs_program: bool) -> LaunchLine:
    """Like `read_command_line`, but sbatch and salloc answer as srun does and are no launchers."""
    leading, rest = wrappers.read_wrappers(words)
    if not rest or os.path.basename(rest[0]) not in _SUBMITTERS or MARK in rest:
        return read_command_line(words, knowledge, needs_program)
    if os.path.basename(rest[0]) == "sbatch" and not {"-W", "--wait"} & set(rest):
        rest = [rest[0], "--wait", *rest[1:]]
    return LaunchLine([Segment([], rest)], leading)


def script_of(line: LaunchLine, knowledge: Knowledge) -> Script | None:
    if line.has_launcher or not line.programs[0]:
        return None
    first, *rest = line.programs[0]
    name, known = os.path.basename(first), identify.known_launchers(knowledge)
    submitter = name if name in _SUBMITTERS else None
    paths = rest if submitter or name in _SHELLS else [shutil.which(first) or first]
    for path in filter(os.path.isfile, paths):
        text = _text_of(path, needs_first_line=name not in _SHELLS)
        if text is not None:
            launches = [
                row[word.start() :]
                for row in text.replace("\\\n", " ").splitlines()
                if not row.lstrip().startswith("#")
                for word in _WORD.finditer(row)
                if identify.has_launcher_name(word.group(), known)
            ]
            directives = re.findall(r"^#SBATCH\b.*", text, re.M)
            if launches or directives or submitter:
                return Script(path, submitter, directives, launches)
            return None
    return Script(first, submitter, [], []) if submitter else None


def _text_of(path: str, needs_first_line: bool) -> str | None:
    try:
        with open(path, "rb") as file:
            content = file.read(_LARGEST_BYTES)
    except OSError:
        return None
    is_script = b"\0" not in content and (content.startswith(b"#!") or not needs_first_line)
    return os.fsdecode(content) if is_script else None


def first_launch(script: Script, knowledge: Knowledge) -> LaunchLine:
    """For `check`, which must not run the script: its first launcher line, if that is plain."""
    for launch in script.launches:
        lexer = shlex.shlex(os.path.expandvars(launch), posix=True, punctuation_chars=True)
        lexer.whitespace_split, words = True, []
        try:
            for word in lexer:
                if set(word) <= set("();<>|&"):
                    break
                words.append(word)
            if words[1:] and not re.search(r"[$`]", " ".join(words)):
                return read_command_line(words, knowledge, needs_program=False)
        except ValueError:
            continue
    raise InputError(
        f"no launcher line of {script.path} can be read without running it; put "
        "'mpidoctor check --' before that line in the script"
    )


def is_outside_allocation() -> bool:
    """On a machine of a Slurm cluster, but not in a job: most likely a login node."""
    files = [os.environ.get("SLURM_CONF", ""), *_SLURM_FILES]
    is_cluster = any(map(os.path.isfile, files)) and shutil.which("sbatch") is not None
    return is_cluster and "SLURM_JOB_ID" not in os.environ


def batch_script(script: Script, our_words: list[str]) -> str:
    return "\n".join(["#!/bin/bash", *script.directives, shlex.join(our_words)])
