"""What many tests need."""

import json
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent
# Output of real jobs, each named CAUSE.DETAIL.log after the fault that was injected.
LOGS = sorted((ROOT / "tests" / "logs").glob("*.log"))
MPIDOCTOR = [sys.executable, "-m", "mpidoctor"]
# What found() has shown to the running test as likely or confirmed: see tests/reproduced.py.
SURE_CAUSES = set()


def mpidoctor(*arguments, **options):
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    options.setdefault("timeout", 120)
    command = [*MPIDOCTOR, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert "Traceback" not in done.stderr, done.stderr
    return done


def verdict(diagnosis):
    """What must not depend on how a log was pasted."""
    return (
        [(finding.cause, finding.confidence) for finding in diagnosis.findings],
        sorted(entry.cause for entry in diagnosis.ruled_out),
        diagnosis.stack,
    )


def causes(diagnosis):
    return [finding.cause for finding in diagnosis.findings]


def note_ids(diagnosis):
    return [note.id for note in diagnosis.notes]


def ruled_out(diagnosis):
    return [entry.cause for entry in diagnosis.ruled_out]


def found(document):
    """The findings of a JSON diagnosis, as (cause, confidence)."""
    pairs = [(finding["cause"], finding["confidence"]) for finding in document["findings"]]
    SURE_CAUSES.update(cause for cause, confidence in pairs if confidence != "possible")
    return pairs


def notes_named(document, note_id):
    return [note for note in document["notes"] if note["id"] == note_id]


def explained(*paths):
    done = mpidoctor("explain", "--json", *paths)
    assert done.stdout, done.stderr
    return json.loads(done.stdout)


def excluded(document):
    return {entry["cause"] for entry in document["ruled_out"]}
