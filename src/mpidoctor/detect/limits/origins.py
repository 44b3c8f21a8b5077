"""Where a low limit comes from. Each origin's sentence carries the cure that fits it."""

from __future__ import annotations

from mpidoctor.detect.evidence.traits import format_limit
from mpidoctor.detect.signal import Phrase, phrase
from mpidoctor.probe.records.node import UNLIMITED, Limit, NodeReport
from mpidoctor.probe.resources import ADDRESS_SPACE, Resource
from mpidoctor.record.submission import Submission

_AMPLE_COUNT = "65536"


def origin_of(
    resource: Resource, node: NodeReport, submission: Submission, of_rank: Limit | None = None
) -> Phrase | None:
    """None when there is no limit. `of_rank` is a rank's own, which may not be its node's."""
    limit = of_rank or node.limits.get(resource.name)
    if limit is None or limit.soft == UNLIMITED:
        return None
    if limit != node.limits.get(resource.name):
        return phrase("limit-of-the-rank")
    is_soft = limit.hard == UNLIMITED or limit.hard > limit.soft
    key = (
        _soft(resource, limit, submission) if is_soft else _hard(resource, limit, node, submission)
    )
    return phrase(
        key,
        hard=format_limit(resource.name, limit.hard),
        flag=resource.ulimit_flag,
        rlimit=resource.rlimit,
        item=resource.rlimit.lower(),
        ample="unlimited" if resource.is_size else _AMPLE_COUNT,
        ample_for_systemd="infinity" if resource.is_size else _AMPLE_COUNT,
        ample_for_docker="-1" if resource.is_size else _AMPLE_COUNT,
        container=node.container,
        percent=_vsize_factor(submission),
    )


def _soft(resource: Resource, limit: Limit, submission: Submission) -> str:
    shell = submission.limits.get(resource.name)
    if shell is None or shell.soft != limit.soft:
        return "soft-limit"
    if submission.launcher == "srun" and _is_propagated(resource.rlimit, submission):
        return "soft-limit-propagated"
    return "soft-limit-of-the-shell"


def _hard(resource: Resource, limit: Limit, node: NodeReport, submission: Submission) -> str:
    is_srun = submission.launcher == "srun"
    if resource is ADDRESS_SPACE and is_srun and _vsize_factor(submission) != "0":
        return "hard-limit-of-vsizefactor"
    # mpirun_rsh goes through ssh even inside an allocation.
    is_by_slurmd = node.host != submission.host and "SLURM_JOB_ID" in node.environment
    if is_srun or (is_by_slurmd and submission.launcher != "mpirun_rsh"):
        return "hard-limit-of-slurmd"
    if node.container and node.container_limits.get(resource.name, limit).hard != limit.hard:
        return "hard-limit-of-a-script"
    if node.container in ("docker", "podman"):
        return "hard-limit-of-the-container"
    is_remote = submission.host is not None and node.host != submission.host
    return "hard-limit-of-a-daemon" if is_remote else "hard-limit-of-the-shell"


def _vsize_factor(submission: Submission) -> str:
    return submission.slurm.get("VSizeFactor", "0").partition(" ")[0]


def _is_propagated(rlimit: str, submission: Submission) -> bool:
    for word in submission.command:
        if word.startswith("--propagate"):
            return bool({"", "ALL", rlimit} & set(word.partition("=")[2].upper().split(",")))
    if (kept_back := submission.slurm.get("PropagateResourceLimitsExcept")) is not None:
        return not {"ALL", rlimit} & set(kept_back.split(","))
    propagated = submission.slurm.get("PropagateResourceLimits", "ALL")
    return bool({"ALL", rlimit} & set(propagated.split(",")))
