"""Slingshot adapters, by the files that libfabric's cxi provider reads, and their services."""

from __future__ import annotations

import contextlib
import os
import re
from dataclasses import replace

from .records.slingshot import CxiDevice, CxiService, Slingshot
from .system import System, parse_count

_DEVICES = "/sys/class/cxi"
_DEFAULT_SERVICE_OFF = "/sys/module/cxi_ss1/parameters/disable_default_svc"
_SERVICE_TOOL, _TOOL_SECONDS = "/usr/bin/cxi_service", 5
_ADDRESS_WAS_SET = "3"


def gather_slingshot(system: System, list_services: bool) -> Slingshot | None:
    names = [name for name in system.names(_DEVICES) if re.fullmatch(r"cxi\d+", name)]
    if not names:
        return None
    devices = [_device(system, name) for name in names]
    if list_services:
        devices = _with_services(system, devices)
    switch = system.text(_DEFAULT_SERVICE_OFF)
    return Slingshot(devices, switch == "Y" if switch else None)


def _device(system: System, name: str) -> CxiDevice:
    folder = f"{_DEVICES}/{name}/device"
    # The retry handler holds this event queue. A simulated adapter needs none.
    queue = system.number(f"{folder}/properties/pct_eq")
    is_simulated = bool(system.number(f"{folder}/properties/platform"))
    device = CxiDevice(
        name=name,
        access=system.access(f"/dev/{name}"),
        has_retry_handler=None if queue is None or is_simulated else queue != 0,
        megabits=system.number(f"{folder}/properties/speed") or None,
        free_groups=system.number(f"{folder}/properties/rgids_avail"),
    )
    interfaces = system.names(f"{folder}/net")
    if not interfaces:
        return replace(device, has_fabric_address=False)
    net = f"{folder}/net/{interfaces[0]}"
    state = system.text(f"{net}/operstate")
    if state == "unknown":
        state = "up" if system.text(f"{net}/carrier") == "1" else "down"
    return replace(
        device,
        interface=interfaces[0],
        has_link=state == "up" if state else None,
        has_fabric_address=_has_fabric_address(system, net),
    )


def _has_fabric_address(system: System, net: str) -> bool | None:
    kind, address = system.text(f"{net}/addr_assign_type"), system.text(f"{net}/address")
    if not (kind and address):
        return None
    # Locally administered, and not multicast.
    return kind == _ADDRESS_WAS_SET and address[1:2] in ("2", "6", "a", "e")


def _with_services(system: System, devices: list[CxiDevice]) -> list[CxiDevice]:
    """Only the driver has the list, and it gives it to any user of libcxi's own tool."""
    from .tools import in_parallel, run_tool

    members = {f"uid={os.geteuid()}", f"gid={os.getegid()}"}
    with contextlib.suppress(OSError):
        members.add(f"netns={os.stat(system.path('/proc/self/ns/net')).st_ino}")

    def ask(device: CxiDevice) -> CxiDevice:
        if device.access != "ok":
            return device
        command = [system.path(_SERVICE_TOOL), "list", "-v", "-d", device.name]
        text, problem = run_tool(command, os.environ, False, _TOOL_SECONDS)
        return device if problem else replace(device, services=_services(text, members))

    return in_parallel(ask, devices)


def _services(text: str, members: set[str]) -> list[CxiService] | None:
    """None for a listing in another form, since half a list would speak against the job."""
    services = []
    for block in re.split(r"(?m)^ ID: ", text)[1:]:
        fields = dict(re.findall(r"(?m)^ +(?:---> Valid )?(\w[\w/ ]*?) *: *(.*)$", block))
        number = parse_count(block.split()[0]) if fields else None
        if number is None or not {"Enabled", "System Service", "Members"} <= fields.keys():
            return None
        admitted, vnis = fields["Members"].split(), fields.get("VNIs", "").split()
        rows = re.findall(r"(?m)^ +(\w+) +\| +(\d{1,9}) +\| +\d+ +\| +(\d{1,9}) +\|", block)
        service = CxiService(
            id=number,
            is_enabled=fields["Enabled"] == "Yes",
            is_system=fields["System Service"] == "Yes",
            admits_user="All" in admitted or not members.isdisjoint(admitted),
            vnis=list(map(int, vnis)) if vnis and all(map(parse_count, vnis)) else None,
            ranks_per_group=parse_count(fields.get("LNIs/RGID", "")) or 1,
            room={name: max(0, int(most) - int(used)) for name, most, used in rows},
        )
        services.append(service)
    return services or None
