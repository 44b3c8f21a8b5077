"""Notes on a job's use of GPUs. Frameworks reserve them whole, so being full is no finding."""

from __future__ import annotations

from collections.abc import Iterator

from mpidoctor.detect.evidence.parsed_case import ParsedCase
from mpidoctor.detect.gpus import sharing
from mpidoctor.detect.gpus.readings import Reading, readings_of
from mpidoctor.detect.gpus.refusals import CAUSE
from mpidoctor.detect.signal import Signal, note


def detect_gpu_peaks(parsed: ParsedCase) -> Iterator[Signal]:
    for job in parsed.jobs:
        by_node = readings_of(job)
        readings = [each for own in by_node.values() for each in own]
        used = [each for each in readings if each.shares]
        used = used or [x for x in readings if x.gpu.is_visible and x.may_hide_ranks]
        if not used:
            continue
        peak = max(used, key=_share)
        yield note(
            "gpu-peak",
            "gpu-peak",
            gpus=len({(each.node, each.gpu.label) for each in used}),
            label=peak.gpu.label,
            model=peak.gpu.model,
            node=peak.node,
            used_bytes=peak.used_bytes,
            total_bytes=peak.gpu.total_bytes,
            share=_share(peak),
            holders=sharing.holders(peak),
        )
        variable = sharing.local_rank_variable(job, parsed)
        for node, own in by_node.items():
            # Ranks that go through MPS are meant to share.
            shared = [each for each in own if each.shares and not each.has_mps]
            fullest = max(shared, key=lambda x: (len(x.workers), _share(x)), default=None)
            if fullest and (crowded := sharing.crowding(fullest, own, variable)):
                label = fullest.gpu.label
                told = note("gpu-shared", "gpu-shared", label=label, node=node, crowded=crowded)
                # With its cause, so that it gives way to a finding that says the same.
                yield told._replace(cause=CAUSE).on(node)


def _share(reading: Reading) -> float:
    return reading.used_bytes / reading.gpu.total_bytes
