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

    @property
    def name(self):
        return f"{self.stack.name} {self.transport} {self.application}"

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

    def run(self, fault, machine):
        key = f"{self.stack.name}\n{fault.as_root}\n{self.command(fault)}"
        saved = SAVED / f"{hashlib.sha256(key.encode()).hexdigest()[:20]}.json"
        if not saved.exists():
            patience = 10 if fault == HEALTHY else 0.8 + 2 * self.run(HEALTHY, machine).cpu_seconds
            done = self.execute(fault, machine, patience)
            if fault == HEALTHY and done.status != 0:
                raise SystemExit(f"sweep: {self.name} fails without any fault:\n{done.log}")
            scratch = saved.with_suffix(".new")
            scratch.write_text(json.dumps(done))
            scratch.replace(saved)
        return Run(*json.loads(saved.read_text()))

    def execute(self, fault, machine, cpu_seconds):
        """`machine` is a user id that nothing else is using."""
        journal = SAVED / f"{machine}.journal"
        journal.write_text("")
        os.chown(journal, machine, machine)
        ending = node.run(
            f"export FAIL_JOURNAL={journal}; {self.command(fault)}",
            before=fault.as_root,
            files=self.stack.files,
            uid=machine,
            cpu_seconds=cpu_seconds,
        )
        log = text.without_floods(text.neutral(ending.output))
        return Run(ending.status, log, ending.cpu_seconds, journal.read_text())
