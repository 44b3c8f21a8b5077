"""A stale registration cache lets a job exit with 0, so only a traced run can show it."""

from __future__ import annotations

from mpidoctor.detect.evidence.transport import transport_of
from mpidoctor.experiment.verdict import Judged

_OF_THE_CACHE = {"regcache-growth", "regcache-stale"}


def needs_traced_run(judged: Judged) -> bool:
    """Whether the job may have used RDMA, and nothing but its cache is known to be at fault."""
    record, ending = judged.record, judged.record.manifest.ending
    if ending is None or (ending.timed_out and not judged.growth):
        return False
    if {cause.id for cause in judged.sure_causes} - _OF_THE_CACHE:
        return False
    has_adapter = any(node.rdma and node.rdma.devices for node in record.reports)
    return has_adapter and transport_of(record.watches) in ("rdma", None)
