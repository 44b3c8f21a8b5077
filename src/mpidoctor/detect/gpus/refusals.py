"""What a watched job said of GPU memory, and whether that is what ended it."""

from __future__ import annotations

from mpidoctor.detect.evidence.messages import OUTSIDE_NOTES, Message
from mpidoctor.detect.evidence.parsed_case import JobEnd, ParsedCase
from mpidoctor.detect.evidence.refusals import Aftermath, Refusal
from mpidoctor.detect.evidence.watched_job import Manner, WatchedJob
from mpidoctor.detect.limits.kills import detect_kills
from mpidoctor.detect.signal import Grade

CAUSE = "gpu-out-of-memory"
# A framework takes seconds to shut down. One that goes on for longer has tried a smaller size.
_ENDING_SECONDS = 30.0


def gpu_refusals(end: JobEnd, messages: list[Message]) -> list[Refusal]:
    """Return the refusals of GPU memory, with symptoms such as NCCL's."""
    known = {id(each.message): each for each in end.refusals}
    return [
        known.get(id(x)) or Refusal(x.causes, x.meaning, x.hit.size_bytes, Aftermath.FATAL, x)
        for x in messages
        if x.leading_cause == CAUSE and x.tells_of_failure
    ]


def told_time(job: WatchedJob, refusal: Refusal) -> float | None:
    hit = refusal.message.hit if refusal.message else None
    return job.time_of(hit.source, hit.last_line) if hit else None


def has_ended_job(
    refusal: Refusal, job: WatchedJob, still_seconds: float, messages: list[Message]
) -> bool:
    """Whether the job failed, or came to stand still, soon after it."""
    if job.failure is None or refusal.aftermath is Aftermath.SURVIVED:
        return False
    time = told_time(job, refusal)
    if time and job.failure.time < float("inf"):
        return job.failure.time - still_seconds - time <= _ENDING_SECONDS
    is_cut_short = job.failure.manner is Manner.STOPPED or any(
        each.note in OUTSIDE_NOTES for each in messages
    )
    return not (job.failure.manner.is_from_outside and is_cut_short)


def is_killed_for_memory(parsed: ParsedCase) -> bool:
    """Whether the job was killed for the node's memory, and not a GPU's."""
    return any(each.grade in (Grade.PROOF, Grade.STRONG) for each in detect_kills(parsed))
