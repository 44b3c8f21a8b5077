"""The members of the bond under a job's RoCE port. The port itself follows the whole bond."""

from __future__ import annotations

from collections.abc import Iterator

from mpidoctor.detect.evidence.devices import has_no_link
from mpidoctor.detect.evidence.route.model import Route
from mpidoctor.detect.signal import Grade, Phrase, Signal, note, phrase, signal
from mpidoctor.probe.records.node import NodeReport
from mpidoctor.probe.records.rdma import Bond
from mpidoctor.record.submission import Submission


def check_bonds(node: NodeReport, _submission: Submission, route: Route) -> Iterator[Signal]:
    for device in route.devices(node):
        bond = device.bond
        faults = tuple(_faults(bond)) if bond else ()
        if not (bond and faults):
            continue
        about = phrase("bond-of", bond=bond.name, mode=bond.mode, device=device.name)
        if has_no_link(device):
            # The port's own signal says how sure it is.
            grade = Grade.FITS if route.is_blocked and route.surely_takes_ports else Grade.SUPPORTS
            yield signal(grade, "device-unavailable", "bond-down", bond=about, faults=faults)
        else:
            key = "bond-without-spare" if bond.mode == "active-backup" else "bond-degraded"
            yield note("rdma-bond-degraded", key, bond=about, faults=faults)


def _faults(bond: Bond) -> Iterator[Phrase]:
    fastest = max((each.megabits or 0 for each in bond.members), default=0)
    for member in bond.members:
        if member.has_link is False:
            yield phrase("member-down", member=member.name)
        elif member.megabits and member.megabits < fastest:
            speeds = {"own": f"{member.megabits / 1000:g}", "other": f"{fastest / 1000:g}"}
            yield phrase("member-slower", member=member.name, **speeds)
        elif member.is_aggregated is False:
            yield phrase("member-apart", member=member.name)
