"""Where a low limit comes from, and the cure that fits that origin."""

from __future__ import annotations

from typing import NamedTuple

from mpidoctor.diagnose.checks.traits import format_limit
from mpidoctor.diagnose.measurement import Measurement
from mpidoctor.probe.records.node import UNLIMITED, Limit, NodeReport
from mpidoctor.record.diagnosis import Remedy
from mpidoctor.record.submission import Submission


class _Names(NamedTuple):
    flag: str
    slurm: str
    pam: str
    ample: str


_NAMES = {
    "memlock": _Names("l", "MEMLOCK", "memlock", "unlimited"),
    "address_space": _Names("v", "AS", "as", "unlimited"),
    "data_size": _Names("d", "DATA", "data", "unlimited"),
    "open_files": _Names("n", "NOFILE", "nofile", "65536"),
    "processes": _Names("u", "NPROC", "nproc", "65536"),
}


def with_origin(found: Measurement, node: NodeReport, submission: Submission) -> Measurement:
    name = found.limit or ("memlock" if found.subject == "memlock-limit" else "")
    limit = found.limit_value or node.limits.get(name)
    if found.result == "clear" or limit is None or limit.soft == UNLIMITED:
        return found
    is_soft = limit.hard == UNLIMITED or limit.hard > limit.soft
    if found.limit_value and found.limit_value != node.limits.get(name):
        return found._replace(text=f"{found.text} The rank's own command or script set that limit.")
    origin, cure = (_soft_origin if is_soft else _hard_origin)(name, limit, node, submission)
    return found._replace(text=f"{found.text} {origin}", remedies=(cure, *found.remedies))


def _soft_origin(
    name: str, limit: Limit, node: NodeReport, submission: Submission
) -> tuple[str, Remedy]:
    names, shell = _NAMES[name], submission.limits.get(name)
    hard = f"The hard limit is {format_limit(name, limit.hard)}."
    is_shells = shell is not None and shell.soft == limit.soft
    if submission.launcher == "srun" and is_shells and _is_propagated(names.slurm, submission):
        return f"Slurm propagated it from the submitting shell. {hard}", Remedy(
            "Keep Slurm from propagating the submitting shell's limits.",
            "user",
            "The ranks get slurmd's own limits instead, also for the stack.",
            "srun --propagate=NONE ...",
        )
    origin = "It is the starting shell's soft limit." if is_shells else "It is only a soft limit."
    return f"{origin} {hard}", Remedy(
        "Raise the soft limit to the hard one in each rank.",
        "user",
        "None.",
        f'... sh -c \'ulimit -{names.flag} "$(ulimit -H -{names.flag})"; exec "$@"\' sh PROGRAM',
    )


def _hard_origin(
    name: str, limit: Limit, node: NodeReport, submission: Submission
) -> tuple[str, Remedy]:
    names = _NAMES[name]
    factor = submission.slurm.get("VSizeFactor", "0").split()[0]
    if name == "address_space" and submission.launcher == "srun" and factor != "0":
        return f"Slurm sets it to {factor}% of the step's memory (VSizeFactor).", Remedy(
            "Ask for more memory, or have an admin set VSizeFactor=0 in slurm.conf.",
            "user",
            "The job may wait longer for its nodes.",
            "srun --mem=SIZE ...",
        )
    # mpirun_rsh goes through ssh even inside an allocation.
    is_by_slurmd = node.host != submission.host and _in_slurm(node)
    if submission.launcher == "srun" or (is_by_slurmd and submission.launcher != "mpirun_rsh"):
        return "It is the hard limit that the daemon slurmd was started with.", Remedy(
            "Raise the limit in slurmd's service unit, and restart slurmd.",
            "admin",
            "Applies to new jobs. limits.conf does not reach a daemon.",
            f"systemctl edit slurmd   # [Service] Limit{names.slurm}="
            + names.ample.replace("unlimited", "infinity"),
        )
    if node.container and node.container_limits.get(name, limit).hard != limit.hard:
        return "A shell or a script lowered it after the container had started.", Remedy(
            f"Take ulimit -{names.flag} out of your script or profile, and start a new shell.",
            "user",
            "None.",
        )
    if node.container in ("docker", "podman"):
        return f"It is the hard limit of the {node.container} container.", Remedy(
            "Start the container with a higher limit.",
            "user",
            "The engine's own limit must allow it.",
            f"{node.container} run --ulimit {names.pam}={names.ample} ...".replace(
                "unlimited", "-1"
            ),
        )
    is_remote = submission.host is not None and node.host != submission.host
    source = "the daemon that starts the ranks there" if is_remote else "the starting shell"
    own = (
        "" if is_remote else f" A ulimit -{names.flag} in your own script or profile sets that too."
    )
    return f"It is the hard limit of {source}.{own}", Remedy(
        "Raise the hard limit for logins, and in the service unit of a batch system's daemon.",
        "admin",
        "Applies to new logins.",
        f"echo '* - {names.pam} {names.ample}' >> /etc/security/limits.d/90-mpi.conf",
    )


def _in_slurm(node: NodeReport) -> bool:
    return "SLURM_JOB_ID" in node.environment


def _is_propagated(limit: str, submission: Submission) -> bool:
    for word in submission.command:
        if word.startswith("--propagate"):
            return bool({"", "ALL", limit} & set(word.partition("=")[2].upper().split(",")))
    if "PropagateResourceLimitsExcept" in submission.slurm:
        return not {"ALL", limit} & set(
            submission.slurm["PropagateResourceLimitsExcept"].split(",")
        )
    return bool(
        {"ALL", limit} & set(submission.slurm.get("PropagateResourceLimits", "ALL").split(","))
    )
