"""Run one job under one fault. Results are saved, so an interrupted sweep goes on where it was."""

import hashlib
import json
import os
from typing import NamedTuple

from lab.sweep import node, text
from lab.sweep.faults import HEALTHY
from lab.sweep.stacks import APPLICATIONS, LAB, Stack

SAVED = LAB / "sweep" / "runs"


class Run(NamedTuple):
    status: "int | None"
    log: str
    cpu_seconds: float
    journal: str


class Job(NamedTuple):
    stack: Stack
    transport: str
    application: str

    def command(self, fault):
        settings = [self.stack.settings, self.stack.transports[self.transport], fault.settings]
        words = [
            "exec env OMP_NUM_THREADS=1",
            *settings,
            fault.before_launcher,
            fault.launcher or self.stack.tool("mpiexec"),
            fault.options,
            fault.before_rank,
            fault.program or APPLICATIONS[self.application],
            fault.arguments,
        ]
        return " ".join(filter(None, words))

    def run(self, fault, uid):
        command = self.command(fault)
        key = f"{self.stack.name}\n{fault.as_root}\n{command}"
        saved = SAVED / f"{hashlib.sha256(key.encode()).hexdigest()[:20]}.json"
        if not saved.exists():
            patience = 10 if fault == HEALTHY else 0.8 + 2 * self.run(HEALTHY, uid).cpu_seconds
            scratch = SAVED / f"{uid}.new"
            scratch.write_text(json.dumps(self._run(command, fault.as_root, uid, patience)))
            scratch.replace(saved)
        return Run(*json.loads(saved.read_text()))

    def _run(self, command, as_root, uid, cpu_seconds):
        journal = SAVED / f"{uid}.journal"
        journal.write_text("")
        os.chown(journal, uid, uid)
        ending = node.run(
            f"export FAIL_JOURNAL={journal}; {command}",
            before=as_root,
            files=self.stack.files,
            uid=uid,
            cpu_seconds=cpu_seconds,
        )
        log = text.without_floods(text.neutral(ending.output))
        return Run(ending.status, log, ending.cpu_seconds, journal.read_text())
