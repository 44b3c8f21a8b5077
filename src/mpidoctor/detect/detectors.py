"""Every detector, with the causes that it may signal. Their order is that of the notes."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Callable, NamedTuple

from mpidoctor.detect import coverage, differences, ending, null_pointer, output, stated, summaries
from mpidoctor.detect.binding import shared_cores
from mpidoctor.detect.evidence.parsed_case import ParsedCase
from mpidoctor.detect.gpus import exhaustion as gpu_exhaustion
from mpidoctor.detect.gpus import peaks as gpu_peaks
from mpidoctor.detect.gpus.refusals import CAUSE as GPU_MEMORY
from mpidoctor.detect.growth import blame, handles, sampled, stale, traced
from mpidoctor.detect.limits import (
    allocated,
    connections,
    exhaustion,
    kills,
    memlock,
    memory,
    oversized,
    request,
    rlimits,
    stack,
)
from mpidoctor.detect.network import (
    bonds,
    efa,
    failed_calls,
    lacks,
    omni_path,
    paths,
    rdma,
    rdma_paths,
    slingshot,
    slingshot_jobs,
    slow_transport,
    verbs,
)
from mpidoctor.detect.nodes import OnEachNode, OnEachRoute
from mpidoctor.detect.signal import OUTSIDE, PROGRAM, Signal
from mpidoctor.detect.software import container, libraries, mpi_trial, pmi, pml, settings
from mpidoctor.detect.start import files, qkey, reach, refusals
from mpidoctor.detect.waits import stacks
from mpidoctor.errors import KnowledgeError
from mpidoctor.knowledge.schema import Knowledge

# For a detector whose causes the knowledge or the evidence names.
ANY = None


class Detector(NamedTuple):
    run: Callable[[ParsedCase], Iterable[Signal]]
    causes: tuple[str, ...] | None = ()


GROWTH_DETECTORS = [
    Detector(handles.detect_leaked_handles, (handles.CAUSE,)),
    Detector(traced.detect_traced_growth, blame.CAUSES),
    Detector(sampled.detect_sampled_growth, sampled.CAUSES),
]
WAIT_DETECTORS = [Detector(stacks.detect_waits, stacks.CAUSES)]
DETECTORS = [
    Detector(output.detect_failure_messages, ANY),
    Detector(output.detect_other_failures, (PROGRAM, OUTSIDE)),
    Detector(ending.detect_first_failure, (PROGRAM, OUTSIDE)),
    Detector(null_pointer.detect_null_pointers, (PROGRAM,)),
    Detector(ending.detect_accounts, (kills.CAUSE, OUTSIDE)),
    Detector(allocated.detect_allocated_limits, allocated.CAUSES),
    Detector(output.detect_remarks, ANY),
    Detector(exhaustion.detect_exhaustion, (*exhaustion.CAUSES, connections.CAUSE)),
    Detector(request.detect_exceeded_request, (kills.CAUSE,)),
    Detector(stack.detect_stack_overflows, stack.CAUSES),
    Detector(oversized.detect_oversized_requests, oversized.CAUSES),
    Detector(kills.detect_kills, (kills.CAUSE,)),
    Detector(gpu_exhaustion.detect_full_gpus, (GPU_MEMORY,)),
    Detector(failed_calls.detect_failed_calls, ANY),
    Detector(paths.detect_tcp_paths, paths.CAUSES),
    Detector(rdma_paths.detect_rdma_paths, rdma_paths.CAUSES),
    *WAIT_DETECTORS,
    Detector(stale.detect_stale_registrations, (stale.CAUSE,)),
    *GROWTH_DETECTORS,
    Detector(OnEachNode(container.check_container), ("device-unavailable", "pmi-mismatch")),
    Detector(OnEachRoute(memlock.check_memlock, with_watched=False), (memlock.CAUSE,)),
    Detector(OnEachRoute(rdma.check_devices), ("device-unavailable",)),
    Detector(rdma.detect_ports_unlike_peers, ("device-unavailable",)),
    Detector(OnEachRoute(lacks.check_lacks), lacks.CAUSES),
    Detector(
        OnEachRoute(verbs.check_verbs_trials),
        ("driver-mismatch", "adapter-limit", "mtt-limit", "device-unavailable"),
    ),
    Detector(OnEachRoute(slingshot.check_adapters), ("device-unavailable",)),
    Detector(OnEachRoute(slingshot.check_services), ("device-unavailable",)),
    Detector(OnEachRoute(slingshot.check_room, with_watched=False), ("adapter-limit",)),
    Detector(
        OnEachRoute(slingshot_jobs.check_way_to_slingshot, with_watched=False),
        (slow_transport.CAUSE,),
    ),
    Detector(slingshot_jobs.detect_ignored_memlock, (memlock.CAUSE,)),
    Detector(OnEachRoute(omni_path.check_files), ("device-unavailable",)),
    Detector(OnEachRoute(omni_path.check_contexts), ("adapter-limit",)),
    Detector(OnEachRoute(omni_path.check_free, with_watched=False), ("adapter-limit",)),
    Detector(OnEachRoute(efa.check_efa), efa.CAUSES),
    Detector(OnEachRoute(bonds.check_bonds), ("device-unavailable",)),
    Detector(OnEachRoute(rdma.check_rdma_cgroups), ("adapter-limit",)),
    Detector(OnEachRoute(rdma.check_translation_table), ("mtt-limit",)),
    Detector(OnEachRoute(verbs.check_qkey), ("privileged-qkey",)),
    Detector(OnEachRoute(rdma.check_peer_memory), ("gpu-registration",)),
    Detector(
        OnEachNode(rlimits.check_low_limits, with_watched=False),
        ("address-space-limit", "open-files-limit", "map-count-limit"),
    ),
    Detector(OnEachNode(rlimits.check_processes), ("process-limit",)),
    Detector(OnEachNode(rlimits.check_single_copy), ("cma-denied",)),
    Detector(OnEachNode(memory.check_commit), ("overcommit-limit",)),
    Detector(
        OnEachNode(memory.check_free_memory, with_watched=False),
        ("out-of-memory", "kernel-memory-growth"),
    ),
    Detector(OnEachNode(memory.check_huge_pages), ("hugepage-shortage",)),
    Detector(OnEachNode(memory.check_shared_files), ("shm-space",)),
    Detector(OnEachNode(memory.check_system_v), ("sysv-shm-limit",)),
    Detector(OnEachNode(libraries.check_libraries), (libraries.CAUSE,)),
    Detector(OnEachNode(pmi.check_pmi), ("pmi-mismatch",)),
    Detector(OnEachNode(libraries.check_ofed), ("driver-mismatch",)),
    Detector(OnEachRoute(settings.check_settings), ("wrong-provider",)),
    Detector(mpi_trial.detect_mpi_trial, ("pmi-mismatch", "library-mismatch", stale.CAUSE)),
    Detector(pml.detect_differing_pmls, (pml.CAUSE,)),
    Detector(slow_transport.detect_slow_transport, (slow_transport.CAUSE,)),
    Detector(shared_cores.detect_shared_cores, (shared_cores.CAUSE,)),
    Detector(reach.detect_unreached_nodes, reach.CAUSES),
    Detector(refusals.detect_refusals, refusals.CAUSES),
    Detector(qkey.detect_refused_qkeys, (qkey.CAUSE,)),
    Detector(files.detect_missing_files, files.CAUSES),
    Detector(stated.detect_proven_cures, ANY),
    Detector(stated.detect_rules, ANY),
    Detector(stated.detect_tried_changes, ANY),
    Detector(differences.detect_differences, ANY),
    Detector(summaries.detect_peaks, (*exhaustion.CAUSES, kills.CAUSE)),
    Detector(gpu_peaks.detect_gpu_peaks, (GPU_MEMORY,)),
    Detector(summaries.detect_trace_summary),
    Detector(container.detect_unseen_containers),
    Detector(OnEachNode(coverage.check_unreadable)),
    Detector(coverage.detect_gaps_in_watches),
    Detector(coverage.detect_gaps_in_records),
    Detector(coverage.detect_odd_nodes),
    Detector(coverage.detect_unlike_checks),
    Detector(stated.detect_pitfalls),
]


def detect(parsed: ParsedCase, detectors: list[Detector] = DETECTORS) -> list[Signal]:
    """All the signals of a case. A detector that signals a cause which it did not list is a bug."""
    check_detectors(detectors, parsed.knowledge)
    signals = []
    for detector in detectors:
        for signal in detector.run(parsed):
            if signal.cause and detector.causes is not ANY and signal.cause not in detector.causes:
                raise AssertionError(f"{detector.run} does not list {signal.cause}")
            signals.append(signal)
    return signals


def check_detectors(detectors: list[Detector], knowledge: Knowledge) -> None:
    listed = {cause for detector in detectors for cause in detector.causes or ()}
    if unknown := listed - knowledge.causes.keys() - {PROGRAM, OUTSIDE}:
        raise KnowledgeError(f"a detector lists {min(unknown)!r}, which no [[cause]] describes")
