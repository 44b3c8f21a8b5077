"""Who held a GPU's memory, and whether the ranks could have spread out."""

from __future__ import annotations

from mpidoctor.detect.evidence.parsed_case import ParsedCase
from mpidoctor.detect.evidence.watched_job import WatchedJob
from mpidoctor.detect.gpus.readings import Reading, Share, always_idle, bytes_in, ranks_in
from mpidoctor.detect.signal import Phrase, phrase
from mpidoctor.knowledge.values import plural
from mpidoctor.probe.records.gpus import MPS_SERVER, OTHER_USER, SAME_USER
from mpidoctor.record.nodesets import fold_ranks

# Of a GPU. The driver keeps a percent or two for itself.
_UNLISTED_SHARE = 0.1
_MOST_NAMED = 3
_KEYS = {
    SAME_USER: "gpu-held-by-same-user",
    OTHER_USER: "gpu-held-by-other-users",
    MPS_SERVER: "gpu-held-by-mps",
}


def holders(reading: Reading) -> tuple[Phrase, ...]:
    """The job's ranks first, then the rest by whose they are."""
    found = []
    for key, shares in (("gpu-held-by-job", reading.workers), ("gpu-held-stray", reading.strays)):
        if shares:
            found.append(phrase(key, holders=named(shares), held_bytes=bytes_in(shares)))
    for kind in dict.fromkeys(each.kind for each in reading.others):
        alike = [each for each in reading.others if each.kind == kind]
        key = _KEYS.get(kind, "gpu-held-by-unknown")
        names = tuple(f"{x.command} {x.pid}" for x in alike[:_MOST_NAMED] if x.pid and x.command)
        found.append(phrase(key, names=names, held_bytes=bytes_in(alike)))
    listed = bytes_in(reading.gpu.processes or ())
    if listed is not None and reading.gpu.processes is not None:
        rest = reading.used_bytes - listed
        if rest > _UNLISTED_SHARE * reading.gpu.total_bytes:
            found.append(phrase("gpu-held-unlisted", held_bytes=rest))
    return tuple(found)


def named(shares: list[Share]) -> str:
    if ranks := ranks_in(shares):
        return f"{plural('rank', len(ranks))} {fold_ranks(ranks)}"
    return "the job"


def crowding(reading: Reading, around: list[Reading], variable: str | None) -> Phrase | None:
    """Several ranks work on it, while GPUs that they can all see are idle in all of `around`."""
    workers, idle = reading.workers, always_idle(around)
    usable = [label for label in idle if all(label in (x.visible or ()) for x in workers)]
    if len(ranks_in(workers)) < 2 or not usable:
        return None
    return phrase(
        "gpu-crowded",
        crowd=len(ranks_in(workers)),
        idle=_gpus(usable),
        spread=_spread(workers, variable),
    )


def confinement(reading: Reading, around: list[Reading]) -> Phrase | None:
    """Several ranks work on it, and the idle GPUs are hidden from them. Those may be another's."""
    workers, idle = reading.workers, always_idle(around)
    is_confined = all(each.visible == [reading.gpu.label] for each in workers)
    if len(ranks_in(workers)) < 2 or not (idle and is_confined):
        return None
    return phrase("gpu-only-one-shown", idle=_gpus(idle))


def stray_contexts(reading: Reading, variable: str | None) -> Phrase | None:
    strays = reading.strays
    if not ranks_in(strays):
        return None
    return phrase("gpu-stray-contexts", strays=named(strays), spread=_spread(strays, variable))


def local_rank_variable(job: WatchedJob, parsed: ParsedCase) -> str | None:
    family = job.record.manifest.submission.launcher or parsed.situation.facts.get("launcher")
    launchers = parsed.knowledge.launchers.values()
    names = {each.local_rank_variable for each in launchers if each.family == family}
    names = set(filter(None, names))
    return names.pop() if len(names) == 1 else None


def _spread(shares: list[Share], variable: str | None) -> Phrase | None:
    """Return the remedy that gives each rank one of its own list: others may be another job's."""
    count = min(len(each.visible or ()) for each in shares)
    if not variable or count < 2:
        return None
    gpus = f"${{CUDA_VISIBLE_DEVICES:-{','.join(map(str, range(count)))}}}"
    return phrase("gpu-a-rank", gpus=gpus, variable=variable, usable=count)


def _gpus(labels: list[str]) -> str:
    return f"{plural('GPU', len(labels))} {', '.join(labels)}"
