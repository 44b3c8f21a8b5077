"""What the verbs calls that were tried on a device say about each cause."""

from __future__ import annotations

from collections.abc import Iterator

from mpidoctor.detect.evidence.devices import (
    component_of,
    failed_steps,
    has_spare,
    is_infiniband,
    steps_of,
)
from mpidoctor.detect.evidence.route.model import Route
from mpidoctor.detect.limits.memlock import PIN_REFUSALS, hit_memlock
from mpidoctor.detect.network.psm3 import would_use_affected_psm3
from mpidoctor.detect.signal import Grade, Phrase, Signal, note, phrase, signal
from mpidoctor.probe.records.node import NodeReport
from mpidoctor.probe.records.rdma import Device, VerbsTrial
from mpidoctor.record.submission import Submission

_STEPS = {
    "start": "starting the test",
    "load": "loading libibverbs",
    "find": "listing the devices",
    "open": "opening the device",
    "query": "querying the device",
    "alloc_pd": "allocating a protection domain",
    "create_cq": "creating a completion queue",
    "create_srq": "creating a shared receive queue",
    "create_rc_qp": "creating an RC queue pair",
    "create_ud_qp": "creating a UD queue pair",
    "ordinary_qkey": "setting an ordinary Q_Key",
    "privileged_qkey": "setting a privileged Q_Key",
    "register": "registering memory",
}
_ENDINGS = {"timeout": "step-hung", "died": "step-died", "failed": "step-failed"}
_CRASHES = ("SIGSEGV", "SIGBUS", "SIGABRT", "SIGILL")


def check_verbs_trials(node: NodeReport, _submission: Submission, route: Route) -> Iterator[Signal]:
    """For each device, the first failure that memlock does not explain. Later ones follow it."""
    devices = route.devices(node) if route.uses_verbs else []
    for device in devices:
        explained = PIN_REFUSALS if hit_memlock(node, device) else ()
        failure = next((pair for pair in failed_steps(device) if pair[1] not in explained), None)
        if failure and device.trial:
            proof = Grade.SUPPORTS if has_spare(device, devices) else route.weigh(Grade.PROOF)
            yield _of_failure(*failure, device, device.trial, proof)


def check_qkey(node: NodeReport, _submission: Submission, route: Route) -> Iterator[Signal]:
    # The privileged key is tried only after the ordinary one was accepted.
    outcomes = {steps_of(x).get("privileged_qkey") for x in route.devices(node)} - {None}
    if outcomes == {"ok"}:
        yield signal(Grade.CLEARS, "privileged-qkey", "qkey-accepted")
    elif "EPERM" in outcomes and (is_affected := would_use_affected_psm3(node, route)):
        yield signal(route.weigh(Grade.PROOF), "privileged-qkey", "qkey-refused-and-needed")
    elif "EPERM" in outcomes and (is_affected is None or not route.is_of_known_job):
        key = "qkey-refused" if is_affected is None else "qkey-refused-and-unneeded"
        yield note("privileged-qkey-refused", key)


def _of_failure(step: str, outcome: str, device: Device, trial: VerbsTrial, proof: Grade) -> Signal:
    """`proof` is the most that a failure on this device can show."""
    failure = _failure(step, outcome)
    strong = Grade.STRONG if proof.raises else proof
    if step in ("start", "load"):
        return note("verbs-untested", "verbs-untested", why=trial.load_error or failure)
    if (step, outcome) == ("find", "ENODEV"):
        # A site that uses TCP has no reason to install a provider for its Ethernet card.
        grade = proof if is_infiniband(device) else strong
        cause, key = "driver-mismatch", "no-provider"
    elif outcome == "EAGAIN":
        # The trial holds more regions than the smallest job does.
        grade = strong if trial.registered_bytes else proof
        cause, key = "adapter-limit", "over-cgroup"
    elif outcome == "EINVAL" and not step.endswith("qkey"):
        grade, cause, key = strong, "driver-mismatch", "plain-request-rejected"
    elif outcome in _CRASHES:
        grade, cause, key = Grade.SUPPORTS, "driver-mismatch", "trial-failed"
    elif outcome == "ENOMEM":
        is_table = step == "register" and component_of(device) == "mlx4"
        cause = "mtt-limit" if is_table else "adapter-limit"
        grade, key = Grade.SUPPORTS, "trial-failed"
    elif step == "open" and outcome.startswith("E"):
        grade, cause, key = proof, "device-unavailable", "trial-failed"
    else:
        return note("verbs-call-failed", "trial-failed", device=device.name, failure=failure)
    return signal(grade, cause, key, device=device.name, failure=failure)


def _failure(step: str, outcome: str) -> Phrase:
    key = _ENDINGS.get(outcome, "step-crashed" if outcome.startswith("SIG") else "step-refused")
    return phrase(key, step=_STEPS.get(step, step), outcome=outcome)
