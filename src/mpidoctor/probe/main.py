"""The probe's command line, which only our own shims use. Imports are late, to start quickly."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable

_START_SECONDS = 5
# The others give a short one, or a large job's would flood the launcher.
_NODES_LISTED_IN_FULL = 16


def main(arguments: list[str]) -> None:
    task, *rest = arguments
    tasks: dict[str, Callable[..., None]] = {
        "survey": _survey,
        "beside": _survey_running,
        "inside": _survey_running_container,
        "look": _look,
        "gpus": _gpus,
        "watch": _watch,
        "attach": _attach,
        "rejoin": _rejoin,
    }
    if task in ("beside", "inside"):
        import signal

        from .watch.clock import SURVEY_SECONDS

        signal.alarm(SURVEY_SECONDS)
    tasks[task](*rest)


def _survey(
    launcher_path: str, local_ranks: str, listing_rank: str, paths: str, *program: str
) -> None:
    """Send the node's report. `listing_rank` is our rank if listings are wanted, else empty.

    `paths` is empty, or a JSON list of the seconds for their test and its folders.
    """
    from dataclasses import replace

    from . import frames
    from .container_command import read_container_command
    from .locks import try_locks
    from .node import gather_node
    from .stack import gather_stack
    from .system import System

    system, command = System(), read_container_command(list(program))
    report = gather_node(
        system,
        os.environ,
        lambda: gather_stack(system, os.environ, list(program), launcher_path or None),
        try_operations=True,
    )
    if command and command.image:
        from .container import inspect_image

        report = inspect_image(report, command, os.environ)
    report = replace(report, local_ranks=_local_ranks(local_ranks), lock_trial=try_locks())
    frames.send(report, (1, 2))
    if paths:
        import json

        from .paths.tester import take_part

        seconds, *folders = json.loads(paths)
        take_part(report.name, folders, float(seconds))
    # Afterwards, so that a tool that hangs cannot cost the report.
    if listing_rank.isdecimal():
        from .listings import build_questions, device_questions, gather_listings

        in_full = int(listing_rank) < _NODES_LISTED_IN_FULL * (report.local_ranks or 1)
        questions = [
            *(build_questions(report) if in_full else ()),
            *device_questions(report, in_full),
        ]
        for listing in gather_listings(report.name, questions, os.environ):
            frames.send(listing, (1,))


def _survey_running(try_operations: str, *mapped: str) -> None:
    """Send the watcher the report of a node whose ranks have these files mapped."""
    from dataclasses import replace

    from . import frames
    from .node import gather_node
    from .records.stack import Stack
    from .stack import gather_stack
    from .system import System

    system = System()

    def mapped_stack() -> Stack:
        return gather_stack(system, os.environ, [], None, list(mapped), ask_tools=False)

    stack = mapped_stack if mapped else None
    report = gather_node(system, os.environ, stack, try_operations == "1")
    libraries = [path for path in mapped if ".so" in path]
    frames.send(replace(report, mapped_libraries=libraries), (1,))


def _survey_running_container(try_operations: str, view_json: str, *mapped: str) -> None:
    """As `_survey_running`, for ranks in a container."""
    from . import frames
    from .container import ContainerView, stack_inside, with_container
    from .node import gather_node
    from .records.decoding import from_json
    from .system import System

    view, _ = from_json(os.fsencode(view_json), ContainerView)
    stack = stack_inside(view, mapped)
    # An image's files can vanish with its last rank, and an earlier report must then stand.
    if stack.mpi and stack.mpi.product:
        report = gather_node(System(), os.environ, None, try_operations == "1")
        frames.send(with_container(report, view, stack), (1,))


def _look(may_stop: str, *pids: str) -> None:
    """Send where these processes stand. `may_stop` has pids with commas between, or is empty."""
    from .looks.task import send_looks

    send_looks(list(map(int, pids)), {int(pid) for pid in may_stop.split(",") if pid})


def _gpus(origin: str) -> None:
    from .gpus.task import send_gpus

    send_gpus(float(origin))
    os._exit(0)  # Without the library's own clean-up, which can hang.


def _watch(rendezvous: str, folder: str, local_ranks: str, mode: str, *program: str) -> None:
    import signal

    from .deferred import defer_import
    from .watch.job_context import JobContext
    from .watch.modes import FULL, HELPER, SAMPLE
    from .watch.rendezvous import Rendezvous
    from .watch.watcher import Watcher, shed_inherited_state

    job = JobContext(local_ranks=_local_ranks(local_ranks))
    job.id, job.token = os.environ.get("SLURM_JOB_ID"), rendezvous
    job.may_stop_ranks = mode != SAMPLE
    shed_inherited_state()
    defer_import("inspect")  # dataclasses imports it, and it is a tenth of our memory.
    if mode == FULL:
        from .watch.untraceable import command_objects_to_tracing

        mode = HELPER if command_objects_to_tracing(list(program)) else FULL
    # Short of memory, starting a thread can wait for ever. The ranks go on once we are gone.
    signal.alarm(_START_SECONDS)
    watcher = Watcher(Rendezvous(rendezvous), folder, job, mode)
    signal.alarm(0)
    watcher.run()
    os._exit(0)  # The recorder's thread may be stuck in a file system that hangs.


def _attach(folder: str, seconds: str, kind: str, target: str, *rank_variables: str) -> None:
    from .watch.attach import attach

    attach(folder, float(seconds), kind, target, list(rank_variables))
    os._exit(0)


def _rejoin(ticket: str, watcher: str, ignored_signals: str, *program: str) -> None:
    import signal

    from .watch.family import environment_of

    with contextlib.suppress(Exception):
        from .watch.rendezvous import rejoin

        rejoin(ticket, int(watcher))
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        if not int(ignored_signals, 16) >> (number - 1) & 1:
            signal.signal(number, signal.SIG_DFL)
    environment = environment_of("self")
    with contextlib.suppress(OSError):
        os.execvpe(program[0], program, environment)
    # The shell runs scripts that lack a first line, and has the usual words for a missing file.
    os.execve("/bin/sh", ["sh", "-c", 'exec "$@"', "sh", *program], environment)


def _local_ranks(stated: str) -> int | None:
    if stated.isdecimal():
        return int(stated)
    return len(os.environ["SLURM_GTIDS"].split(",")) if "SLURM_GTIDS" in os.environ else None
