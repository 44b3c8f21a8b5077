"""Whether a broken path is what ended a job, or only stood beside its failure."""

from __future__ import annotations

from mpidoctor.detect.evidence.messages import PROGRAM_NOTES
from mpidoctor.detect.evidence.parsed_case import ParsedCase
from mpidoctor.detect.signal import Signal
from mpidoctor.record.record import Record

# What a broken path shows as, rightly or not.
NETWORK_CAUSES = frozenset(
    {
        "wrong-interface",
        "port-blocked",
        "mtu-mismatch",
        "wrong-gid",
        "fabric-timeout",
        "device-unavailable",
        "wrong-provider",
        "queue-pair-memory",
    }
)


def for_the_job(found: Signal, record: Record, parsed: ParsedCase) -> Signal:
    """Return the signal, weakened if the job crashed without a word about the network."""
    if record.manifest.verb == "check" or not found.grade.raises:
        return found
    has_hung = bool(record.manifest.ending and record.manifest.ending.timed_out)
    is_named = any(NETWORK_CAUSES & message.causes.keys() for message in parsed.messages)
    if any(x.note in PROGRAM_NOTES for x in parsed.messages) and not (has_hung or is_named):
        return found.as_support()
    return found._replace(is_about_failure=True)
