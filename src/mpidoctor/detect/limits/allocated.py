"""What the account of a job under PBS, Torque, LSF, Grid Engine or Flux says of its ending."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from mpidoctor.detect.evidence.directives import stated, syntax_of
from mpidoctor.detect.evidence.messages import Message
from mpidoctor.detect.evidence.parsed_case import ParsedCase
from mpidoctor.detect.limits.origins import larger_request, origin_in_request
from mpidoctor.detect.signal import OUTSIDE, POINTS_TO, Grade, Signal, note, signal
from mpidoctor.probe.resources import ADDRESS_SPACE, DATA_SIZE
from mpidoctor.record.allocation import Allocation
from mpidoctor.record.job import JobAccount
from mpidoctor.record.nodesets import expand_nodes

_RESIDENT, _VIRTUAL, _MAPPINGS = "out-of-memory", "address-space-limit", "map-count-limit"
CAUSES = (_RESIDENT, _VIRTUAL, OUTSIDE)
# A refusal this far below the limit has another cause.
_FAR_BELOW, _NEAR = 0.5, 0.9
# With this much room, a refused request may well have been absurd.
_AMPLE_BYTES = 16 << 30


def detect_allocated_limits(parsed: ParsedCase) -> Iterator[Signal]:
    account = parsed.case.account
    if not (account and account.allocation):
        yield from _watched_refusals(parsed)
        return
    nodes = expand_nodes(account.nodes or "")
    yield _state(account, account.allocation).on(*nodes)
    if account.part_states:
        yield _other_tasks(account)
    found = _kill(account, account.allocation)
    if not found and account.has_failed and not account.outside_ending:
        found = _refusal(parsed, account.allocation, account.total_virtual_bytes)
    if found:
        yield found._replace(is_about_failure=True).on(*nodes)


def _state(account: JobAccount, allocation: Allocation) -> Signal:
    told = note(
        account.outside_ending or "job-state",
        "batch-job-state",
        scheduler=syntax_of(allocation).title,
        job=account.id,
        state=account.own_state,
        requested=tuple(stated(allocation, each) for each in allocation.options),
        resident_bytes=account.total_resident_bytes,
        virtual_bytes=account.total_virtual_bytes,
    )
    return told._replace(cause=OUTSIDE if account.outside_ending else None)


def _other_tasks(account: JobAccount) -> Signal:
    counts = Counter(state.lower().replace("_", " ") for state in account.part_states.values())
    states = tuple(f"{count:,} {state}" for state, count in counts.items())
    return note("job-array", "batch-job-array", task=account.id, states=states)


def _kill(account: JobAccount, allocation: Allocation) -> Signal | None:
    if not account.killed_for:
        return None
    is_resident, option = account.ran_out_of_memory, allocation.option(account.killed_for)
    option = option or (allocation.resident_option if is_resident else None)
    used = account.total_resident_bytes if is_resident else account.total_virtual_bytes
    limit = option.bytes_per_node if option else None
    # A total over several nodes says nothing of the one that was full.
    is_of_a_node = len(expand_nodes(account.nodes or "")) == 1
    reached = (used or 0) / option.units if option and option.units and is_of_a_node else 0
    return signal(
        Grade.PROOF,
        _RESIDENT if is_resident else _VIRTUAL,
        "killed-over-option" if is_resident else "killed-over-virtual-option",
        scheduler=syntax_of(allocation).title,
        option=stated(allocation, option) if option else account.killed_for,
        limit_bytes=limit,
        used_bytes=used if is_of_a_node else None,
        retry=larger_request(allocation, option, reached) if option else None,
    )


def _watched_refusals(parsed: ParsedCase) -> Iterator[Signal]:
    for job in parsed.jobs:
        submission, failure = job.record.manifest.submission, job.failure
        if not (submission.allocation and job.has_failed) or (
            failure and failure.manner.is_from_outside
        ):
            continue
        if found := _refusal(parsed, submission.allocation, None):
            yield found._replace(is_about_failure=True)


def _refusal(parsed: ParsedCase, allocation: Allocation, peak_bytes: int | None) -> Signal | None:
    """The output shows a refusal, and the request a limit. A watcher's figures go before that."""
    options = [x for x in allocation.options if {ADDRESS_SPACE.name, DATA_SIZE.name} & {*x.limits}]
    # Torque sets a limit from mem only for a job on one node.
    options = [x for x in options if not x.is_resident or x.is_per_slot or x.units == 1]
    failures = [each for each in parsed.messages if each.tells_of_failure]
    refusals = [each for each in failures if each.causes.get(_VIRTUAL, 0) >= POINTS_TO]
    if not (options and refusals):
        return None
    option = min(options, key=lambda each: each.bytes)
    refused = min(refusals, key=lambda each: each.hit.is_guess)
    size, peak = refused.hit.size_bytes or 0, peak_bytes or 0
    # Grid Engine multiplies the value by the slots.
    slots = (option.units or 1) if allocation.scheduler == "sge" else 1
    limit = option.bytes * slots
    if size and peak and size + peak < _FAR_BELOW * limit:
        return None
    # Where the figures do not show it, the limit must be tight and the message have no other use.
    is_tight = limit - peak < _AMPLE_BYTES and refused.causes.get(_MAPPINGS, 0) < POINTS_TO
    is_fitting = size + peak >= _NEAR * limit or is_tight
    is_sure = is_fitting and _is_first(refused, failures) and not any(parsed.memories)
    return signal(
        Grade.STRONG if is_sure else Grade.SUPPORTS,
        _VIRTUAL,
        "refused-under-option",
        size_bytes=refused.hit.size_bytes,
        origin=origin_in_request(allocation, option, size / slots),
    )


def _is_first(refused: Message, failures: list[Message]) -> bool:
    """Whether it is plainly a refusal, and nothing else went wrong before it in its file."""
    hit = refused.hit
    earlier = (x for x in failures if x.hit.source == hit.source and x.hit.place < hit.place)
    is_plain = not hit.is_guess and (refused.role == "fault" or hit.errno == "ENOMEM")
    return is_plain and not any(x.role == "fault" and not x.hit.is_guess for x in earlier)
