"""`check --strict` and `check --against`."""

from __future__ import annotations

import argparse
import os
import sys
from pathlib import Path

import msgspec

from mpidoctor.cli.output import print_diagnosis
from mpidoctor.diagnose.next_step import NextStep
from mpidoctor.errors import InputError
from mpidoctor.knowledge.values import counted
from mpidoctor.record import store
from mpidoctor.record.diagnosis import Diagnosis, Difference
from mpidoctor.record.failures import Failure
from mpidoctor.record.record import Record
from mpidoctor.render.failures import show_failures
from mpidoctor.render.json_output import to_json
from mpidoctor.render.terminal import Screen

_DIFFERENCES = ("missing-node", "changed", "odd-node")


def load_good_check(path: str) -> Record:
    """Return the record, if it is a check's and whole: a lost node would never be missed."""
    if not os.path.exists(path):
        problem = "no such folder"
    elif not os.access(path, os.R_OK):
        problem = "permission denied"
    elif not store.is_record(path):
        problem = "not the folder of a record"
    elif (record := store.load_record(Path(path))).damage:
        problem = f"the record is damaged ({record.damage[0].rstrip('.')})"
    elif record.manifest.verb != "check":
        problem = f"a record of {record.manifest.verb}, not of check"
    elif not record.nodes:
        problem = "no node answered in that check"
    else:
        return record
    raise InputError(f"--against {path}: {problem}; save a good check with check --out DIR")


def print_outcome(
    failures: list[Failure],
    diagnosis: Diagnosis,
    step: NextStep | None,
    arguments: argparse.Namespace,
) -> int:
    """Print the diagnosis with what failed the check, and give the exit status."""
    is_compared = arguments.against is not None
    if arguments.json:
        changes = [Difference(x.what, x.good, x.bad) for x in failures if x.what]
        added = {"differences": changes if is_compared else None, "failures": failures}
        print(to_json({**msgspec.structs.asdict(diagnosis), **added}))
    else:
        holds = [f"{counted(sum(x.count for x in diagnosis.node_groups), 'node')} answered"]
        if arguments.strict:
            holds.append("none is odd")
        if is_compared:
            holds.append(f"nothing has changed since {arguments.against}")
        screen = Screen(sys.stdout)
        show_failures(screen, failures, ", ".join(holds), arguments.all)
        screen.line()
        # The diagnosis would then open with "No problem found".
        only_differs = bool(failures) and all(each.kind in _DIFFERENCES for each in failures)
        if only_differs and not arguments.all:
            screen.line("More (notes, what was measured): add --all", "dim")
            screen.show()
        else:
            screen.show()
            print_diagnosis(diagnosis, step, arguments)
    return 1 if failures else 0
