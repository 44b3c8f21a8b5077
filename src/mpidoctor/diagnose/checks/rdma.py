"""What a node's RDMA devices, and the verbs calls tried on them, say about each cause."""

from __future__ import annotations

import re
from collections.abc import Iterator

from mpidoctor.diagnose.checks.stack import would_use_affected_psm3
from mpidoctor.diagnose.measurement import Measurement, Result
from mpidoctor.knowledge.values import format_size
from mpidoctor.record.node import UNLIMITED, NodeReport
from mpidoctor.record.rdma import Device, Port, Rdma

# UCX's RC transport pins 76,320 kB a rank before any user buffer, and hangs when it cannot.
_START_BYTES = 75 << 20
# Below this, a few large messages take what the start has left.
_LOW_MEMLOCK_BYTES = 128 << 20
# The least that moves a message: a protection domain, a region, a CQ and a QP.
_NEED_PER_RANK = {"hca_handle": 1, "hca_object": 4}
_CGROUP_UNITS = {"hca_handle": "device handles", "hca_object": "verbs objects"}
_COMPONENTS = {"mlx4": "mlx4", "mlx5": "mlx5", "ib_qib": "qib", "hfi1": "qib"}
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
# EFA and iWARP devices lack some of these, and drivers differ in the errno that says so.
_OPTIONAL_STEPS = ("create_srq", "create_rc_qp", "create_ud_qp", "ordinary_qkey")
_UNSUPPORTED = ("ENOTSUP", "EOPNOTSUPP", "ENOSYS", "EPROTONOSUPPORT", "EINVAL")
# What any machine has since Linux 5.16, so not worth a note where nothing pins memory.
_KERNEL_DEFAULT_BYTES = 8 << 20
_PIN_REFUSALS = ("ENOMEM", "EPERM")


def check_rdma(node: NodeReport) -> Iterator[Measurement]:
    devices = _devices_in_use(node)
    yield from _memlock(node, devices)
    if node.rdma is None:
        return
    yield from _availability(node.rdma, devices)
    for device in devices:
        yield from _failed_calls(node, device, devices)
    yield from _cgroups(node, devices)
    yield from _translation_table(node, node.rdma, devices)
    yield from _qkey(node, devices)
    yield from _peer_memory(node.rdma, devices)


def rdma_facts(node: NodeReport) -> dict[str, str]:
    facts: dict[str, str] = {}
    if node.rdma is None:
        return facts
    # Plain "OFED-4.8" is the OpenFabrics release, whose numbers are unrelated.
    if found := re.match(r"(?:MLNX_OFED_LINUX|OFED-internal)-(\d+\.\d+)", node.rdma.ofed or ""):
        facts["mofed"] = found.group(1)
    if node.rdma.gpus is not None:
        facts["gpus"] = str(sum(node.rdma.gpus.values()))
    return facts


def rdma_components(node: NodeReport) -> list[str]:
    return sorted({name for device in _devices_in_use(node) if (name := _component(device))})


def has_active_port(node: NodeReport) -> bool:
    return any(not _is_down(port) for device in _devices_in_use(node) for port in device.ports)


def rdma_summary(node: NodeReport) -> str | None:
    if node.rdma is None:
        return None
    devices = (
        device.name + "".join(f" {port.state} {port.rate or ''}".rstrip() for port in device.ports)
        for device in node.rdma.devices
    )
    return " + ".join(devices) or "none"


def _component(device: Device) -> str | None:
    driver = device.driver or device.name
    return next((name for start, name in _COMPONENTS.items() if driver.startswith(start)), None)


def _is_down(port: Port) -> bool:
    return port.state is not None and not port.state.startswith("ACTIVE")


def _has_no_link(device: Device) -> bool:
    return bool(device.ports) and all(map(_is_down, device.ports))


def _is_infiniband(device: Device) -> bool:
    return any(port.link_layer == "InfiniBand" for port in device.ports)


def _devices_in_use(node: NodeReport) -> list[Device]:
    """Those that a job would try. Many Ethernet cards offer RDMA and are never plugged in."""
    devices = node.rdma.devices if node.rdma else []
    linked = [device for device in devices if not _has_no_link(device)]
    return linked or [device for device in devices if _is_infiniband(device)]


def _steps(device: Device) -> dict[str, str]:
    return device.trial.steps if device.trial else {}


def _failures(device: Device) -> Iterator[tuple[str, str]]:
    """The failed steps, less those that fail on a healthy device."""
    has_every_feature = _component(device) in ("mlx4", "mlx5")
    for step, outcome in _steps(device).items():
        lacking = step in _OPTIONAL_STEPS and outcome in _UNSUPPORTED and not has_every_feature
        if outcome != "ok" and not lacking and (step, outcome) != ("privileged_qkey", "EPERM"):
            yield step, outcome


def _severity(broken: Device, devices: list[Device]) -> Result:
    """Jobs can use another device, but an Ethernet card is no stand-in for InfiniBand."""
    spare = any(
        device is not broken
        and device.access == "ok"
        and not any(_failures(device))
        and (_is_infiniband(device) or not _is_infiniband(broken))
        for device in devices
    )
    return "suspect" if spare else "fault"


def _memlock_bytes(node: NodeReport) -> int | None:
    """The limit that binds a rank, if one is known to."""
    limit = node.limits.get("memlock")
    if limit is None or limit.soft == UNLIMITED or "ipc_lock" in node.capabilities:
        return None
    return limit.soft


def _hit_memlock(node: NodeReport, device: Device) -> bool:
    limit = _memlock_bytes(node)
    if limit is None or device.trial is None:
        return False
    refused = any(
        outcome in _PIN_REFUSALS and step != "start" for step, outcome in _failures(device)
    )
    # The trial's own queues take a little of the limit.
    return refused and abs(limit - device.trial.registered_bytes) <= 1 << 20


def _memlock(node: NodeReport, devices: list[Device]) -> Iterator[Measurement]:
    if "memlock" not in node.limits:
        return
    limit = _memlock_bytes(node)
    if limit is None:
        unlimited = node.limits["memlock"].soft == UNLIMITED
        why = "is unlimited" if unlimited else "is not limited for a process with CAP_IPC_LOCK"
        yield Measurement("clear", "memlock-limit", f"Locked memory {why}.")
        if not unlimited and node.limits["memlock"].soft < _KERNEL_DEFAULT_BYTES:
            size = format_size(node.limits["memlock"].soft)
            text = f"Locked memory is limited to {size} for users without CAP_IPC_LOCK."
            yield Measurement("note", "memlock-limit", text, limit="memlock")
        return
    stated = f"Locked memory is limited to {format_size(limit)}"
    need = f"UCX pins about {format_size(_START_BYTES)} a rank at start, and message buffers later."
    trials = [device.trial for device in devices if device.trial]
    registered = max((trial.registered_bytes for trial in trials), default=0)
    result: Result
    if node.rdma is None or "/sys/class/infiniband" in node.unreadable:
        result, text = "suspect", f"{stated}. Whether there is an RDMA device could not be read."
    elif not devices:
        if limit >= _KERNEL_DEFAULT_BYTES:
            return
        why = "no RDMA device has a link" if node.rdma.devices else "there is no RDMA device"
        result, text = "suspect", f"{stated}, which does no harm here: {why}."
    elif registered > limit:
        result, text = "clear", f"{stated}, yet {format_size(registered)} could be registered."
    elif limit >= _LOW_MEMLOCK_BYTES:
        result, text = "suspect", f"{stated}: enough to start, but a rank can register no more."
    elif any(_hit_memlock(node, device) for device in devices):
        result = "fault" if limit < _START_BYTES else "risk"
        text = f"{stated}, and registration was refused after {format_size(registered)}. {need}"
    else:
        result, text = "risk", f"{stated}. {need}"
    yield Measurement(result, "memlock-limit", text)


def _availability(rdma: Rdma, devices: list[Device]) -> Iterator[Measurement]:
    down = [(device, port) for device in rdma.devices for port in device.ports if _is_down(port)]
    if rdma.devices and all(map(_has_no_link, rdma.devices)):
        text = f"No RDMA port is active: {_describe_ports(down)}."
        if not devices:
            text += " That is usual for an Ethernet card that is not in use."
        yield Measurement("fault" if devices else "suspect", "device-unavailable", text)
    elif idle := [(device, port) for device, port in down if port.link_layer == "InfiniBand"]:
        text = f"{_describe_ports(idle)}. Another RDMA port is active."
        yield Measurement("note", "rdma-port-down", text)
    for device in devices:
        if device.access != "ok":
            yield Measurement(_severity(device, devices), "device-unavailable", _no_access(device))
    if devices and not down and all(map(_proved_available, devices)):
        text = "Every RDMA device can be opened, and every port is active."
        yield Measurement("clear", "device-unavailable", text)


def _proved_available(device: Device) -> bool:
    states = {port.state for port in device.ports}
    return states == {"ACTIVE"} and _steps(device).get("alloc_pd") == "ok"


def _describe_ports(ports: list[tuple[Device, Port]]) -> str:
    hints = {"INIT": " (it has a link, but no subnet manager has set it up)"}
    return "; ".join(
        f"{device.name} port {port.number} is {port.state}{hints.get(port.state or '', '')}"
        for device, port in ports
    )


def _no_access(device: Device) -> str:
    if device.uverbs is None:
        return f"{device.name} has no verbs interface, as when the ib_uverbs module is not loaded."
    if device.access == "ENOENT":
        return (
            f"The kernel has {device.name}, but {device.uverbs} is absent, "
            "as in a container that was not given the device."
        )
    return f"This user cannot open {device.uverbs}, the file of {device.name} ({device.access})."


def _failed_calls(node: NodeReport, device: Device, devices: list[Device]) -> Iterator[Measurement]:
    """Only the first failure that memlock does not explain: later ones tend to follow from it."""
    explained = _PIN_REFUSALS if _hit_memlock(node, device) else ()
    failure = next((pair for pair in _failures(device) if pair[1] not in explained), None)
    if failure is None or device.trial is None:
        return
    step, outcome = failure
    crashed = outcome in ("SIGSEGV", "SIGBUS", "SIGABRT", "SIGILL")
    endings = {"timeout": "did not return", "failed": "failed", "died": "ended the test"}
    ending = endings.get(outcome, f"{'ended' if outcome[:3] == 'SIG' else 'failed'} with {outcome}")
    text = f"On {device.name}, {_ACTIONS.get(step, step)} {ending}."
    severity = _severity(device, devices)
    if step in ("start", "load"):
        why = device.trial.load_error or f"{_ACTIONS[step]} {ending}"
        yield Measurement("note", "verbs-untested", f"No verbs call could be tried: {why}.")
    elif (step, outcome) == ("find", "ENODEV"):
        text = f"The kernel has {device.name}, but libibverbs has no provider that drives it."
        # A site that uses TCP has no reason to install a provider for its Ethernet card.
        if severity == "fault" and not _is_infiniband(device):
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
        is_table = step == "register" and _component(device) == "mlx4"
        yield Measurement("suspect", "mtt-limit" if is_table else "adapter-limit", text)
    elif step == "open" and outcome.startswith("E"):
        yield Measurement(severity, "device-unavailable", text)
    else:
        yield Measurement("note", "verbs-call-failed", text)


def _cgroups(node: NodeReport, devices: list[Device]) -> Iterator[Measurement]:
    ranks = node.local_ranks or 1
    for device in devices:
        for resource, units in _CGROUP_UNITS.items():
            levels = [
                level
                for level in node.cgroups
                if level.resource == f"rdma {device.name} {resource}" and level.limit != UNLIMITED
            ]
            if not levels:
                continue
            need = ranks * _NEED_PER_RANK[resource]
            tightest = min(levels, key=lambda level: level.limit - (level.used or 0))
            free = max(0, tightest.limit - (tightest.used or 0))
            # The cgroup's path is left out: it can differ between equal nodes.
            text = f"An rdma cgroup limits the {units} on {device.name} to {tightest.limit:,}"
            if free >= need:
                yield Measurement("suspect", "adapter-limit", f"{text}.")
                continue
            taken = f", with {tightest.used:,} in use" if tightest.used else ""
            who = "one rank needs" if ranks == 1 else f"{ranks:,} ranks need"
            result: Result = "fault" if tightest.limit < need else "risk"
            yield Measurement(result, "adapter-limit", f"{text}{taken}; {who} at least {need:,}.")


def _translation_table(
    node: NodeReport, rdma: Rdma, devices: list[Device]
) -> Iterator[Measurement]:
    if not any(_component(device) == "mlx4" for device in devices):
        if devices and all(_component(device) != "mlx4" for device in rdma.devices):
            yield Measurement("clear", "mtt-limit", "No adapter uses the mlx4 driver.")
        return
    table, memory = rdma.mlx4_registrable_bytes, node.memory.get("MemTotal")
    if table is None or not memory:
        return
    # Whole GiB, since MemTotal differs by a few pages between equal nodes.
    text = (
        f"The mlx4 translation table covers {format_size(table)}, "
        f"and the node has {round(memory / 2**30):,} GiB of memory."
    )
    # Open MPI warns below three quarters, and the usual advice is twice the memory.
    result: Result = "risk" if table < 0.75 * memory else "suspect"
    yield Measurement("clear" if table >= 2 * memory else result, "mtt-limit", text)


def _qkey(node: NodeReport, devices: list[Device]) -> Iterator[Measurement]:
    # The privileged key is tried only after the ordinary one was accepted.
    outcomes = {_steps(device).get("privileged_qkey") for device in devices} - {None}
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


def _peer_memory(rdma: Rdma, devices: list[Device]) -> Iterator[Measurement]:
    # AMD's and Intel's drivers need no separate module.
    if devices and "nvidia" in (rdma.gpus or {}) and not rdma.peer_memory_modules:
        text = (
            "There are NVIDIA GPUs, but no peer-memory module such as nvidia_peermem is loaded. "
            "GPU memory can then be registered only through dma-buf."
        )
        yield Measurement("suspect", "gpu-registration", text)
