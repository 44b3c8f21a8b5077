"""What the verbs calls that were tried on a device say about each cause."""

from __future__ import annotations

from collections.abc import Iterator

from mpidoctor.diagnose.checks.devices import (
    component_of,
    failed_steps,
    is_infiniband,
    severity_of,
    steps_of,
)
from mpidoctor.diagnose.checks.memlock import PIN_REFUSALS, hit_memlock
from mpidoctor.diagnose.checks.psm3 import would_use_affected_psm3
from mpidoctor.diagnose.measurement import Measurement
from mpidoctor.probe.records.node import NodeReport
from mpidoctor.probe.records.rdma import Device

_ACTIONS = {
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


def check_failed_calls(
    node: NodeReport, device: Device, devices: list[Device]
) -> Iterator[Measurement]:
    """Only the first failure that memlock does not explain: later ones tend to follow from it."""
    explained = PIN_REFUSALS if hit_memlock(node, device) else ()
    failure = next((pair for pair in failed_steps(device) if pair[1] not in explained), None)
    if failure is None or device.trial is None:
        return
    step, outcome = failure
    crashed = outcome in ("SIGSEGV", "SIGBUS", "SIGABRT", "SIGILL")
    endings = {"timeout": "did not return", "failed": "failed", "died": "ended the test"}
    ending = endings.get(outcome, f"{'ended' if outcome[:3] == 'SIG' else 'failed'} with {outcome}")
    text = f"On {device.name}, {_ACTIONS.get(step, step)} {ending}."
    severity = severity_of(device, devices)
    if step in ("start", "load"):
        why = device.trial.load_error or f"{_ACTIONS[step]} {ending}"
        yield Measurement("note", "verbs-untested", f"No verbs call could be tried: {why}.")
    elif (step, outcome) == ("find", "ENODEV"):
        text = f"The kernel has {device.name}, but libibverbs has no provider that drives it."
        # A site that uses TCP has no reason to install a provider for its Ethernet card.
        if severity == "fault" and not is_infiniband(device):
            severity = "risk"
        yield Measurement(severity, "driver-mismatch", text)
    elif outcome == "EAGAIN":
        text += " That is how the kernel refuses a call over an rdma cgroup's limit."
        # The trial holds more regions than the smallest job does.
        if severity == "fault" and device.trial.registered_bytes:
            severity = "risk"
        yield Measurement(severity, "adapter-limit", text)
    elif outcome == "EINVAL" and not step.endswith("qkey"):
        text += " The request was plain, so the library and the driver seem to disagree."
        yield Measurement("risk" if severity == "fault" else severity, "driver-mismatch", text)
    elif crashed:
        yield Measurement("suspect", "driver-mismatch", text)
    elif outcome == "ENOMEM":
        is_table = step == "register" and component_of(device) == "mlx4"
        yield Measurement("suspect", "mtt-limit" if is_table else "adapter-limit", text)
    elif step == "open" and outcome.startswith("E"):
        yield Measurement(severity, "device-unavailable", text)
    else:
        yield Measurement("note", "verbs-call-failed", text)


def check_qkey(node: NodeReport, devices: list[Device]) -> Iterator[Measurement]:
    # The privileged key is tried only after the ordinary one was accepted.
    outcomes = {steps_of(device).get("privileged_qkey") for device in devices} - {None}
    if outcomes == {"ok"}:
        yield Measurement("clear", "privileged-qkey", "The kernel accepts a privileged Q_Key.")
    elif "EPERM" in outcomes:
        text = "The kernel accepts an ordinary Q_Key and refuses a privileged one (EPERM)."
        affected = would_use_affected_psm3(node)
        if affected:
            text += " This stack would use a psm3 provider that can ask for one."
            yield Measurement("fault", "privileged-qkey", text)
            return
        text += " That breaks older psm3 providers; "
        text += "this stack may have one." if affected is None else "this stack would not use one."
        yield Measurement("note", "privileged-qkey-refused", text)
