"""What these tests read from a diagnosis."""

from tests.support import found

GIB = 1 << 30


def outcome(document):
    """The first finding, or else how the scheduler ended the job, or else whether it failed."""
    endings = {"time-limit", "job-cancelled", "node-failure"} & {x["id"] for x in document["notes"]}
    return next(iter([*found(document), *endings]), document["job_failed"])


def first_command(document):
    return document["findings"][0]["remedies"][0]["command"]


def notes(document):
    return "\n".join(note["text"] for note in document["notes"])
