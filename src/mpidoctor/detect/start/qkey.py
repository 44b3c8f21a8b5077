"""A refused Q_Key that the job told of, and that our trial met again on the same node."""

from __future__ import annotations

from collections.abc import Iterator

from mpidoctor.detect.evidence.parsed_case import ParsedCase
from mpidoctor.detect.signal import Grade, Signal, signal
from mpidoctor.record.nodesets import short_name

CAUSE = "privileged-qkey"
# Most kernels refuse such a key, so a vaguer message, such as a bare ENOMEM, is not borne out.
_NAMES_THE_REFUSAL = 0.8


def detect_refused_qkeys(parsed: ParsedCase) -> Iterator[Signal]:
    first = next((x for x in parsed.messages if x.role == "fault" and not x.hit.is_guess), None)
    if first is None or first.causes.get(CAUSE, 0) < _NAMES_THE_REFUSAL:
        return
    hosts = set(map(short_name, first.hit.hosts))
    for job in parsed.jobs:
        look = job.record.manifest.start
        nodes = look.qkey_refused_on if look and job.has_failed else []
        # A scheduler may know a node by another name than its host's.
        named = {x.name for x in job.record.reports if short_name(x.host or x.name) in hosts}
        if any(not hosts or x in named or short_name(x) in hosts for x in nodes):
            proof = signal(Grade.PROOF, CAUSE, "qkey-refused-again").on(*nodes)
            yield proof._replace(is_about_failure=True)
