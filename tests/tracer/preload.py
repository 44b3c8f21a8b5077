"""Runs programs under the preload library, and names their frames."""

import os
import subprocess

from mpidoctor.tracer.tables import read_trace
from tests.support import ROOT

PROGRAMS = ROOT / "tests" / "programs"
MB = 1_000_000


def environment(library, folder, **variables):
    return {
        **os.environ,
        "LD_PRELOAD": str(library),
        "MPIDOCTOR_TRACE_DIR": str(folder),
        **variables,
    }


def run(library, folder, *command, status=0, **variables):
    """The traces that the command leaves."""
    done = subprocess.run(
        list(map(str, command)),
        env=environment(library, folder, **variables),
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert (done.returncode, done.stderr) == (status, "")
    return [read_trace(path) for path in sorted(folder.glob("*.trace*"))]


def shared_library(path, *arguments, source=None):
    command = ["gcc", "-g", "-shared", "-fPIC", "-o", path, *arguments]
    subprocess.run(command, input=source, text=True, check=True)
    return path


def functions(frames):
    """The names of the frames that lie in the same module as the innermost."""
    module = frames[0][0]
    addresses = [hex(address - 1) for path, address in frames if path == module]
    return subprocess.check_output(["addr2line", "-fe", module, *addresses], text=True).split("\n")[
        :-1:2
    ]


def held_by(trace, function):
    return [
        stack for stack in trace.stacks if stack.live_bytes and function in functions(stack.frames)
    ]
