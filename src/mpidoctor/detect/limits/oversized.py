"""Whether the job ended over one request that its node could never have met."""

from __future__ import annotations

import math
from collections.abc import Iterator

from mpidoctor.detect.evidence.at_death import gauges_at_death, last_states, memory_of_node
from mpidoctor.detect.evidence.call_paths import call_path, call_stack
from mpidoctor.detect.evidence.gauges import node_gauges
from mpidoctor.detect.evidence.parsed_case import JobEnd, ParsedCase
from mpidoctor.detect.evidence.processes import RankProcess
from mpidoctor.detect.evidence.refusals import OVERSIZED, Aftermath, Refusal, has_little_beside
from mpidoctor.detect.evidence.watched_job import Manner
from mpidoctor.detect.signal import POINTS_TO, Grade, Phrase, Signal, phrase, signal

# What else a refused allocation points to.
_LIMITS = ("address-space-limit", "overcommit-limit", "map-count-limit")
_RIVALS = ("out-of-memory", *_LIMITS)
CAUSES = (OVERSIZED, *_RIVALS)
_ADDRESS_SPACE_BYTES, _NEGATIVE_BYTES = 1 << 47, 1 << 63
# Up to this many times the node's memory, and below a terabyte, a larger node may exist.
_LARGER_NODE, _TERABYTE = 8, 10**12
# Before Linux 5.2, a request is refused that is larger than the free memory.
_MOSTLY_FREE = 0.5
# Log-odds that leave it behind the limit, which refuses far smaller requests.
_UNDER_A_LIMIT = 1.8


def detect_oversized_requests(parsed: ParsedCase) -> Iterator[Signal]:
    for end in parsed.job_ends:
        failure = end.job.failure
        if not (failure and end.job.has_failed):
            continue
        refusals = [x for x in end.refusals if x.aftermath is not Aftermath.SURVIVED]
        pairs = [(x, rank) for x in refusals for rank in failure.ranks if x.may_be_of(rank)]
        if sized := [(x, rank) for x, rank in pairs if x.is_beyond_node]:
            refusal, rank = min(sized, key=lambda pair: pair[0].aftermath is not Aftermath.FATAL)
            found = _of_known_size(refusal, rank, end)
            # A line of the output does not say which rank wrote it.
            ranks = {number for x, each in sized if x.traced for number in each.ranks}
            found = found._replace(ranks=frozenset(ranks) or rank.ranks)
        elif (unsized := _without_size(pairs, parsed)) and (guess := _by_elimination(unsized)):
            found = guess
        else:
            continue
        yield found._replace(is_about_failure=True)
        others = [x for x in refusals if x.size_bytes and not x.is_beyond_node]
        if found.grade in (Grade.PROOF, Grade.STRONG) and sized and not others:
            yield from (signal(Grade.EXCLUDES, x, "no-limit-would-allow-it") for x in _RIVALS)
        elif not sized:
            yield signal(Grade.CLEARS, "out-of-memory", "node-had-room")._replace(group="request")


def _of_known_size(refusal: Refusal, rank: RankProcess, end: JobEnd) -> Signal:
    grade = Grade.PROOF if refusal.aftermath is Aftermath.FATAL else Grade.FITS
    call, details = None, []
    if refusal.traced:
        process, failure = refusal.traced
        path = call_path(failure.frames, process.executable)
        call = phrase(
            "refused-call", call=failure.call, inner=path.origin or path.mpi_call, site=path.site
        )
        details.append(call_stack(path, failure.frames))
        if grade is Grade.PROOF and not _has_ended_over_it(rank, end):
            grade = Grade.STRONG
    size, memory = refusal.size_bytes or 0, memory_of_node(rank)
    node_bytes = None if memory == math.inf else int(memory)
    is_absurd = size >= min(_TERABYTE, _LARGER_NODE * memory) and size >= 2 * memory
    found = signal(
        grade,
        OVERSIZED,
        "oversized-request",
        who=rank.who,
        request=_request(size, node_bytes),
        call=call,
        is_absurd=is_absurd or size >= _ADDRESS_SPACE_BYTES,
        may_fit_elsewhere=not is_absurd and size < _ADDRESS_SPACE_BYTES,
    )
    return found._replace(details=tuple(details)).on(rank.node)


def _request(size: int, node_bytes: int | None) -> Phrase:
    if size >= _NEGATIVE_BYTES:
        return phrase("negative-request", signed_size=size - 2 * _NEGATIVE_BYTES)
    if size >= _ADDRESS_SPACE_BYTES:
        return phrase("wrapped-request", requested_bytes=size)
    return phrase("request-beyond-node", requested_bytes=size, node_bytes=node_bytes)


def _has_ended_over_it(rank: RankProcess, end: JobEnd) -> bool:
    """Whether it failed over the request. A program may do without, and fail otherwise."""
    is_told = any(x.message and x.aftermath is Aftermath.FATAL for x in end.refusals)
    is_crash = end.job.failure is not None and end.job.failure.manner is Manner.BAD_ACCESS
    return is_told or bool(end.last_words.are_about("allocate")) or is_crash


def _without_size(
    pairs: list[tuple[Refusal, RankProcess]], parsed: ParsedCase
) -> list[RankProcess]:
    """The ranks that can have printed a refused allocation, if no size is known of any."""
    if any(refusal.size_bytes for refusal, _ in pairs):
        return []
    signatures = parsed.knowledge.signatures
    return [
        rank
        for refusal, rank in pairs
        if refusal.message
        and refusal.aftermath is Aftermath.FATAL
        and refusal.message.role == "fault"
        and refusal.message.leading_cause == "out-of-memory"
        and refusal.causes.get("address-space-limit", 0) >= POINTS_TO
        # A library says the same of its own pools, and of the memory that it pins.
        and (signature := signatures.get(refusal.message.hit.signature or ""))
        and not signature.uses
    ]


def _by_elimination(ranks: list[RankProcess]) -> Signal | None:
    """Return a signal if no limit was near: Linux then refuses only more than the node has."""
    rank = max(ranks, key=lambda each: each.peak("resident_kib") or 0)
    gauges = node_gauges(rank.node, rank.watch.report, last_states(rank))
    fullest = max(
        (x for x in gauges if x.cause == "out-of-memory"), key=lambda x: x.share, default=None
    )
    if not (fullest and fullest.share < _MOSTLY_FREE):
        return None
    if not has_little_beside(rank, memory_of_node(rank)):
        return None
    limits = [x for each in ranks for x in gauges_at_death(each, each.peak) if x.cause in _LIMITS]
    binding = [x for x in limits if x.limit < math.inf and (x.is_size or x.room <= x.near)]
    if any(x.room <= x.near for x in binding):
        return None
    is_sure = not binding and all(each.is_exact for each in ranks)
    found = signal(
        Grade.STRONG if is_sure else Grade.FITS,
        OVERSIZED,
        "large-request-under-limit" if binding else "oversized-by-elimination",
        who=rank.who,
        peak_bytes=(rank.peak("resident_kib") or 0) * 1024,
        amounts=(min(binding, key=lambda x: x.room) if binding else fullest).amounts,
    )
    if binding:
        found = found._replace(log_odds=_UNDER_A_LIMIT)
    return found._replace(ranks=rank.ranks).on(rank.node)
