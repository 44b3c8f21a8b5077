"""Run a job with a watcher on each node.

The job is started with as little code loaded as can be, since its ranks wait for that. All that
writes the record is imported afterwards.
"""

from __future__ import annotations

import contextlib
import os
import resource
import subprocess
import time
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Callable

from mpidoctor.errors import InputError, StartError, UnrecordedError
from mpidoctor.launchers.command_line import LaunchLine
from mpidoctor.probe.watch.family import children_of, environment_of
from mpidoctor.probe.watch.modes import HELPER
from mpidoctor.probe.watch.notices import Notices
from mpidoctor.record import layout
from mpidoctor.supervise.process import end_tree, exit_status, has_stopped_descendant, is_stopped
from mpidoctor.supervise.relay import Relay, output_descriptors
from mpidoctor.supervise.running_time import RunningTime
from mpidoctor.supervise.script import Script
from mpidoctor.supervise.signals import Forwarding
from mpidoctor.supervise.watched_line import watched_line

if TYPE_CHECKING:
    from mpidoctor.record.log import LogEvidence
    from mpidoctor.record.record import Ending
    from mpidoctor.supervise.job_record import JobRecord

_TICK_SECONDS = 0.25
# The launcher and the watcher have the processors to themselves for so long.
_HEAD_START_SECONDS = 0.1
# In a shorter job, the ranks' stacks would be those of its start.
_SHORTEST_LOOKED_AT_SECONDS = 3.0


class WatchedRun:
    def __init__(self, line: LaunchLine, folder: Path, verb: str) -> None:
        self.folder = folder
        # What may be set before `run`.
        self.environment: Mapping[str, str] = environment_of("self") or os.environ
        self.preload = ""
        self.script: Script | None = None
        self.mode = HELPER
        self.is_quiet = False
        self.timeout: float | None = None
        # Called a few times a second with the output so far. True ends the job.
        self.on_progress: Callable[[LogEvidence], bool] = lambda _: False
        self._line, self._verb, self._notices = line, verb, Notices(folder)
        self._should_end = self._is_told_to_end = False
        self._unwatched: list[str] = []
        self._stopped_at: float | None = None
        self._early_signals: list[int] = []
        self._descriptors: tuple[int, int] | None = None
        self._process: subprocess.Popen[bytes] | None = None

    def run(self) -> Ending:
        """Run the job to its end, write its record, and return how it ended."""
        # A full disk must not keep the job from running.
        with contextlib.suppress(OSError):
            (self.folder / layout.WATCHES).mkdir(mode=0o700, exist_ok=True)
        command = self._command()
        if self.timeout and self.timeout >= _SHORTEST_LOOKED_AT_SECONDS:
            self._notices.post_timeout(self.timeout)
        relay = Relay([None] if self.is_quiet else output_descriptors())
        started, running = time.monotonic(), RunningTime()
        signals = Forwarding(self._send_signal, self._note_stop)
        with relay, contextlib.nullcontext() if self.is_quiet else signals:
            process = self._start(command, relay)
            signals.control.hold()
            with contextlib.ExitStack() as afterwards:
                try:
                    self._give_head_start(process)
                    ended = time.monotonic() if process.returncode is not None else None
                    record = self._open_record(process, running, signals)
                    afterwards.callback(record.close_output)
                    reading = record.reading_of(relay, self._tell_progress)
                    reading.start()
                    afterwards.callback(
                        reading.finish, lambda: self._is_told_to_end or self._is_overdue(running)
                    )
                    timed_out = self._wait(process, running, signals)
                finally:
                    end_tree(process)
                seconds = (ended or time.monotonic()) - started
        record.manifest.unwatched += self._unwatched
        ending = record.save_ending(
            exit_status(process, timed_out), seconds, timed_out, self._stopped_at, self._descriptors
        )
        record.wait_for_watchers(self.environment)
        self._notices.remove()
        return ending

    def _command(self) -> list[str]:
        line = self._line
        if self.script and (names := self.script.launchers_on_path):
            from mpidoctor.supervise.interpose import interpose

            with contextlib.suppress(OSError, InputError):
                self.environment = interpose(
                    self.folder, names, self.mode, self.preload, self.environment
                )
            return line.words
        words, why = watched_line(line, self.folder, self.mode, self.preload, self.environment)
        self._unwatched = [why] if why else []
        return words

    def _start(self, command: list[str], relay: Relay) -> subprocess.Popen[bytes]:
        try:
            self._process = process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL if self.is_quiet else None,
                stdout=relay.job_ends[0],
                stderr=relay.job_ends[-1],
                env=self.environment,
                close_fds=False,
                cwd=".",  # Rules out posix_spawn, whose child ignores glibc's own two signals.
            )
        except OSError as error:
            raise StartError(f"cannot start {command[0]}: {error.strerror}") from None
        for number in self._early_signals:
            process.send_signal(number)
        relay.close_job_ends()
        # Asked only now, so that the launcher does not wait for the answer.
        if not relay.has_started():
            end_tree(process)
            raise StartError("cannot start a process to pass the output on; see ulimit -u")
        return process

    def _open_record(
        self, process: subprocess.Popen[bytes], running: RunningTime, signals: Forwarding
    ) -> JobRecord:
        try:
            from mpidoctor.supervise.job_record import JobRecord

            return JobRecord(self._line, self.script, self.folder, self._verb)
        except Exception as error:  # Short of memory, most likely. The job must not suffer.
            status = exit_status(process, self._wait(process, running, signals))
            raise UnrecordedError(f"the job ran, but left no record: {error!r}", status) from None

    def _give_head_start(self, process: subprocess.Popen[bytes]) -> None:
        deadline = time.monotonic() + _HEAD_START_SECONDS
        while process.poll() is None and time.monotonic() < deadline:
            self._count_launcher_descriptors(process.pid)
            time.sleep(_HEAD_START_SECONDS / 10)

    def _wait(
        self, process: subprocess.Popen[bytes], running: RunningTime, signals: Forwarding
    ) -> bool:
        """Wait for the job. Return false when it has ended, and true when we have to end it."""
        pause = 0.01
        while True:
            self._count_launcher_descriptors(process.pid)
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(pause)
                return False
            pause = min(2 * pause, _TICK_SECONDS)
            signals.follow_job_control()
            if signals.control.is_suspended and is_stopped(process):
                with running.paused():
                    signals.control.stop_until_continued()
                signals.follow_job_control()
            elif signals.control.is_suspended and self.timeout and has_stopped_descendant(process):
                running.skip()  # Some launchers stop their ranks, and stay awake themselves.
            if self._should_end or self._is_overdue(running):
                self._notices.wait_for_looks()
                self._note_stop()
                return True

    def _is_overdue(self, running: RunningTime) -> bool:
        return bool(self.timeout and running.seconds() > self.timeout)

    def _note_stop(self) -> None:
        """Keep the time of the first attempt to end the job, unless it has already ended."""
        self._is_told_to_end = True
        has_ended = self._process is not None and self._process.returncode is not None
        if self._stopped_at is None and not has_ended:
            self._stopped_at = round(time.time(), 3)

    def _count_launcher_descriptors(self, pid: int) -> None:
        """Note how near the launcher is to its limit: it needs a few for each rank."""
        if os.path.basename(self._line.words[0]) in ("timeout", "time"):
            pid = next(iter(children_of(pid)), pid)
        try:
            limit = resource.prlimit(pid, resource.RLIMIT_NOFILE)[0]
            now = (len(os.listdir(f"/proc/{pid}/fd")), limit)
        except OSError:
            return
        if min(now) > 0:
            self._descriptors = min(
                self._descriptors or now, now, key=lambda pair: pair[1] - pair[0]
            )

    def _send_signal(self, number: int) -> None:
        if self._process:
            self._process.send_signal(number)
        else:
            self._early_signals.append(number)

    def _tell_progress(self, log: LogEvidence) -> None:
        self._should_end |= self.on_progress(log)
