"""Job scripts and site wrappers: commands that call the launcher themselves."""

from __future__ import annotations

import os
import re
import shlex
import shutil
from typing import NamedTuple

from mpidoctor.errors import InputError
from mpidoctor.knowledge.launchers import Launchers
from mpidoctor.launchers import identify, wrappers
from mpidoctor.launchers.command_line import LaunchLine, read_command_line
from mpidoctor.launchers.families import known_launchers
from mpidoctor.launchers.options import MARK, Segment
from mpidoctor.schedulers.known import scheduler_for, submitter_in
from mpidoctor.schedulers.scheduler import Scheduler

_SHELLS = ("sh", "bash", "dash", "ksh", "zsh", "csh", "tcsh")
_LARGEST_BYTES = 1 << 20
_WORD = re.compile(r"(?<![\w.-])[\w./${}+-]*(?:(?:run|exec|_rsh)[\w.-]*|flux(?= +run\b))")


class Script(NamedTuple):
    path: str
    # The one that queues it, or else the one that its directives address.
    scheduler: Scheduler | None
    # A command such as sbatch, when the user's own command queues it.
    submitter: str | None
    directives: list[str]
    # The lines that name a launcher, each from that name on.
    launches: list[str]

    @property
    def command(self) -> list[str]:
        """The words that run it, though a script that is only queued need not be executable."""
        first_line = (_text_of(self.path, b"#!") or "#!bash").partition("\n")[0]
        return [*first_line[2:].strip().split(None, 1), self.path]

    @property
    def launcher_words(self) -> list[str]:
        return list(dict.fromkeys(_WORD.findall(launch)[0] for launch in self.launches))

    @property
    def launchers_on_path(self) -> list[str]:
        """The launchers to stand in for. With none, the script is watched as a program."""
        named = [word for word in self.launcher_words if re.fullmatch(r"[\w.-]+", word)]
        if not named and self.submitter and self.scheduler:
            return [*self.scheduler.launchers, "mpirun", "mpiexec"]
        return named


def read_job(words: list[str], launchers: Launchers, needs_program: bool) -> LaunchLine:
    """Read a command line that may start with a submitter, which is then made to wait."""
    leading, rest = wrappers.read_wrappers(words)
    # Before any launcher is identified: sbatch and salloc give the same version text as srun.
    scheduler = scheduler_for(submitter_in(rest), script="")
    if scheduler is None or MARK in rest:
        return read_command_line(words, launchers, needs_program)
    return LaunchLine([Segment([], scheduler.waiting_command(rest))], leading)


def script_of(line: LaunchLine, launchers: Launchers) -> Script | None:
    """Return the job script that the line runs or queues, if it has one."""
    if line.has_launcher or not line.programs[0]:
        return None
    first, *rest = line.programs[0]
    name = os.path.basename(first)
    submitter = submitter_in(line.programs[0])
    paths = rest if submitter or name in _SHELLS else [shutil.which(first) or first]
    for path in filter(os.path.isfile, paths):
        text = _text_of(path, first_line=b"" if name in _SHELLS else b"#" if submitter else b"#!")
        if text is None:
            continue
        scheduler = scheduler_for(submitter, text)
        directives = scheduler.read_directives(text) if scheduler else []
        launches = _launches_in(text, launchers)
        if scheduler or launches:
            return Script(path, scheduler, submitter, directives, launches)
        return None
    return Script(first, scheduler_for(submitter, ""), submitter, [], []) if submitter else None


def _launches_in(text: str, launchers: Launchers) -> list[str]:
    known = known_launchers(launchers)
    return [
        row[word.start() :]
        for row in text.replace("\\\n", " ").splitlines()
        if not row.lstrip().startswith("#")
        for word in _WORD.finditer(row)
        if identify.has_launcher_name(word.group(), known)
    ]


def _text_of(path: str, first_line: bytes) -> str | None:
    """Return the text of a file that begins so. qsub and bsub take a script without #!."""
    try:
        with open(path, "rb") as file:
            content = file.read(_LARGEST_BYTES)
    except OSError:
        return None
    is_script = b"\0" not in content and content.startswith(first_line)
    return os.fsdecode(content) if is_script else None


def first_launch(script: Script, launchers: Launchers) -> LaunchLine:
    """Return the script's first launcher line that can be read without running the script."""
    for launch in script.launches:
        lexer = shlex.shlex(os.path.expandvars(launch), posix=True, punctuation_chars=True)
        lexer.whitespace_split = True
        words = []
        try:
            for word in lexer:
                if set(word) <= set("();<>|&"):
                    break
                words.append(word)
            if len(words) > 1 and not re.search(r"[$`]", " ".join(words)):
                return read_command_line(words, launchers, needs_program=False)
        except ValueError:
            continue
    raise InputError(
        f"no launcher line of {script.path} can be read without running it; put "
        "'mpidoctor check --' before that line in the script"
    )
