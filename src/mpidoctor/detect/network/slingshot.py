"""Whether libfabric's cxi provider would find an adapter, a service on it, and room in that."""

from __future__ import annotations

from collections.abc import Iterator

from mpidoctor.detect.evidence.fabrics import cxi_devices, is_on_one_node
from mpidoctor.detect.evidence.route.model import Route
from mpidoctor.detect.evidence.route.ports import SLINGSHOT
from mpidoctor.detect.signal import Grade, Phrase, Signal, note, phrase, signal
from mpidoctor.probe.records.node import NodeReport
from mpidoctor.probe.records.slingshot import CxiDevice, CxiService
from mpidoctor.record.submission import Submission

_CAUSE = "device-unavailable"
# An endpoint takes at least one of each.
_RESOURCES = ("ACs", "EQs", "PTEs", "TGQs", "TXQs")


def check_adapters(node: NodeReport, _submission: Submission, route: Route) -> Iterator[Signal]:
    devices = _on_route(node, route)
    faults = [fault for device in devices if (fault := fault_of(device, node))]
    if faults and len(faults) == len(devices):
        grade = Grade.PROOF if route.is_of_known_job else Grade.STRONG
        grade = grade if _needs_network(node, route) else Grade.SUPPORTS
        yield signal(grade, _CAUSE, "no-cxi-adapter", first=faults[0], rest=tuple(faults[1:]))
    elif faults:
        yield note("rdma-port-down", "fewer-cxi-adapters", faults=tuple(faults))


def check_services(node: NodeReport, submission: Submission, route: Route) -> Iterator[Signal]:
    devices = _usable(node, route)
    refusals = [found for device in devices if (found := _refusal(device, node))]
    # The scheduler makes a service for a step, so outside one there need be none.
    is_in_step = bool(submission.launcher)
    is_sure = is_in_step and route.is_of_known_job and _needs_network(node, route)
    key = "cxi-step-on-one-node" if is_on_one_node(node) else "cxi-start-in-step"
    cure = phrase(key if submission.launcher == "srun" else "cxi-start-in-step")
    if refusals and len(refusals) < len(devices):
        yield signal(Grade.SUPPORTS, _CAUSE, "fewer-cxi-services", refusals=tuple(refusals))
    elif refusals and is_in_step:
        grade = (Grade.PROOF if route.is_certain else Grade.STRONG) if is_sure else Grade.SUPPORTS
        yield signal(grade, _CAUSE, "no-cxi-service", refusal=refusals[0], cure=cure)
    elif devices and is_in_step and _may_lack_service(node, devices):
        yield signal(Grade.SUPPORTS, _CAUSE, "cxi-default-service-off", cure=cure)


def check_room(node: NodeReport, _submission: Submission, route: Route) -> Iterator[Signal]:
    """Yield a service's lack of room. Not for a watched job, whose ranks have taken some."""
    pairs = [(device, _service_for(device, node)) for device in _usable(node, route)]
    rooms = [_room(device, service) for device, service in pairs if service]
    ranks = node.local_ranks or 1
    for name in rooms[0] if rooms and len(rooms) == len(pairs) else ():
        room = sum(each.get(name, ranks) for each in rooms)
        if room < ranks:
            is_sure = route.is_of_known_job and _needs_network(node, route)
            grade = Grade.STRONG if is_sure else Grade.SUPPORTS
            yield signal(grade, "adapter-limit", "cxi-room", what=name, room=room, ranks=ranks)
            return


def fault_of(device: CxiDevice, node: NodeReport) -> Phrase | None:
    """Why the provider would pass over an adapter, in the order of cxip_query_if_list."""
    name, skipped = device.name, node.environment
    if device.access not in ("ok", None):
        key = "cxi-file-absent" if device.access == "ENOENT" else "cxi-file-denied"
        return phrase(key, device=name, errno=device.access)
    if device.has_retry_handler is False and "CXIP_SKIP_RH_CHECK" not in skipped:
        return phrase("cxi-no-retry-handler", device=name)
    # In a network namespace of its own, a rank sees no interface.
    if device.has_fabric_address is False and "CXIP_SKIP_AMA_CHECK" not in skipped:
        key = "cxi-no-address" if device.interface else "cxi-no-interface"
        return phrase(key, device=name, interface=device.interface)
    if device.has_link is False:
        return phrase("cxi-no-link", device=name, interface=device.interface)
    return None


def _on_route(node: NodeReport, route: Route) -> list[CxiDevice]:
    names = {each.device for each in route.ports if each.fabric == SLINGSHOT}
    return [device for device in cxi_devices(node) if device.name in names]


def _usable(node: NodeReport, route: Route) -> list[CxiDevice]:
    return [device for device in _on_route(node, route) if not fault_of(device, node)]


def _needs_network(node: NodeReport, route: Route) -> bool:
    """Whether the job needs an adapter. On one node Cray MPICH does not, and others may not."""
    is_cray = bool(node.stack and node.stack.mpi and node.stack.mpi.product == "craympich")
    if is_cray and route.settings.get("MPICH_SINGLE_HOST_ENABLED") != "0":
        return not is_on_one_node(node)
    return route.is_required or route.component == "ch4:ofi" or not is_on_one_node(node)


def _granted(device: CxiDevice, node: NodeReport) -> tuple[int, int] | None:
    """The service and VNI that the launcher's variables give for this adapter."""
    names, services, vnis = (
        node.environment.get(f"SLINGSHOT_{each}", "").split(",")
        for each in ("DEVICES", "SVC_IDS", "VNIS")
    )
    words = dict(zip(names, services)).get(device.name, ""), vnis[0]
    if not all(word.isdecimal() and len(word) < 10 for word in words):
        return None
    return int(words[0]), int(words[1])


def _service_for(device: CxiDevice, node: NodeReport) -> CxiService | None:
    """Return the service that the job gets; None also where several are open to the user."""
    granted = _granted(device, node)
    fitting = [x for x in _open_services(device) if not granted or x.id == granted[0]]
    return fitting[0] if len(fitting) == 1 else None


def _open_services(device: CxiDevice) -> list[CxiService]:
    return [x for x in device.services or () if x.is_enabled and x.admits_user and not x.is_system]


def _refusal(device: CxiDevice, node: NodeReport) -> Phrase | None:
    if device.services is None:
        return None
    granted = _granted(device, node)
    if not granted:
        return None if _open_services(device) else phrase("cxi-none-open", device=device.name)
    number, vni = granted
    service = next((x for x in device.services if x.id == number and x.is_enabled), None)
    if not (service and service.admits_user):
        return phrase("cxi-service-gone", device=device.name, service=str(number))
    if service.vnis is not None and vni not in service.vnis:
        return phrase("cxi-vni-not-granted", device=device.name, service=str(number), vni=str(vni))
    return None


def _may_lack_service(node: NodeReport, devices: list[CxiDevice]) -> bool:
    is_off = bool(node.rdma and node.rdma.slingshot and node.rdma.slingshot.is_default_service_off)
    return is_off and not any(x.services is not None or _granted(x, node) for x in devices)


def _room(device: CxiDevice, service: CxiService) -> dict[str, int]:
    room = {name: service.room[name] for name in _RESOURCES if name in service.room}
    if device.free_groups is not None:
        room["places in resource groups"] = device.free_groups * service.ranks_per_group
    return room
