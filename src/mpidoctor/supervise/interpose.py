"""Reach the ranks of a launcher that a script calls, by standing in for it.

A stand-in comes first on PATH, and is a bash function too, since `module load` puts its own
folders before ours. It asks `relaunch` for the watched form of the call and execs that, or the
plain call if anything goes wrong.
"""

from __future__ import annotations

import os
import shlex
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path

import msgspec

from mpidoctor.errors import MpidoctorError
from mpidoctor.knowledge.loader import load_launchers
from mpidoctor.launchers.command_line import read_command_line
from mpidoctor.probe.environment import os_text
from mpidoctor.probe.watch.family import environment_of
from mpidoctor.record import store
from mpidoctor.record.submission import Submission
from mpidoctor.supervise.submission import describe_submission
from mpidoctor.supervise.watched_line import watched_line

_STAND_INS, _LAUNCH, _UNWATCHED = "stand-ins", "launch.json", "unwatched.txt"
_STAND_IN = """#!/bin/bash -p
mpidoctor_own=:{folder}:; PATH=:$PATH:
PATH=${{PATH//"$mpidoctor_own"/:}}; PATH=${{PATH#:}}; PATH=${{PATH%:}}
mpidoctor_call=$({relaunch} {name} "$@" </dev/null) && eval "exec $mpidoctor_call"
exec {name} "$@"
"""


def interpose(
    folder: Path,
    names: list[str],
    mode: str,
    preload: str,
    environment: Mapping[str, str],
) -> dict[str, str]:
    """Write stand-ins for these launchers, and return the environment in which they are called."""
    folder = folder.absolute()
    stand_ins = folder / _STAND_INS
    stand_ins.mkdir(mode=0o700, exist_ok=True)
    code = (
        f"import sys; sys.path[:] = {sys.path!r}; from {__name__} import relaunch; "
        f"relaunch({str(folder)!r}, {mode!r}, {preload!r}, sys.argv[1:])"
    )
    relaunch = shlex.join([sys.executable, "-I", "-c", code])
    changed = {**environment, "PATH": f"{stand_ins}:{environment.get('PATH', os.defpath)}"}
    for name in names:
        text = _STAND_IN.format(folder=shlex.quote(str(stand_ins)), relaunch=relaunch, name=name)
        store.write_file(stand_ins / name, [os.fsencode(text)])
        (stand_ins / name).chmod(0o700)
        changed[_function(name)] = f'() {{ {shlex.quote(str(stand_ins / name))} "$@"\n}}'
    return changed


def _function(name: str) -> str:
    return f"BASH_FUNC_{name}%%"


def relaunch(folder_name: str, mode: str, preload: str, words: list[str]) -> None:
    """Print the watched form of a launcher's call, or note why there is none and exit 1."""
    folder = Path(folder_name)
    try:
        line = read_command_line(words, load_launchers(), needs_program=True)
        if line.launcher is None:
            raise MpidoctorError("it is not a launcher that we know")
        submission = describe_submission(line)
        store.write_file(folder / _LAUNCH, [msgspec.json.encode(submission)])
    except MpidoctorError as error:
        if words[1:] and not {"--version", "-V", "--help"} & set(words):
            _note_unwatched(folder, f"{words[0]}: {error}")
        sys.exit(1)
    watched = watched_line(line, folder, mode, preload, environment_of("self"))
    if watched.unwatched:
        _note_unwatched(folder, watched.unwatched)
    unset = [f"--unset={_function(path.name)}" for path in (folder / _STAND_INS).iterdir()]
    sys.stdout.buffer.write(os.fsencode(shlex.join(["env", *unset, *watched.words])))


def _note_unwatched(folder: Path, why: str) -> None:
    descriptor = os.open(folder / _UNWATCHED, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
    with open(descriptor, "a") as file:
        print(os_text(why), file=file)


def collect_launches(folder: Path) -> tuple[Submission | None, list[str]]:
    """Return the last watched call and why others were not watched, and remove our files."""
    submission, unwatched = None, []
    shutil.rmtree(folder / _STAND_INS, ignore_errors=True)
    if (folder / _LAUNCH).exists():
        submission = msgspec.json.decode((folder / _LAUNCH).read_bytes(), type=Submission)
        (folder / _LAUNCH).unlink()
    if (folder / _UNWATCHED).exists():
        unwatched = (folder / _UNWATCHED).read_text(errors="replace").splitlines()
        (folder / _UNWATCHED).unlink()
    return submission, list(dict.fromkeys(unwatched))
