"""The bond that a RoCE card's interface is a member of."""

from __future__ import annotations

import os

from .records.rdma import Bond, BondMember
from .system import System, parse_count

_NET = "/sys/class/net"


def bond_of(system: System, device_folder: str) -> Bond | None:
    """An adapter that took over its bond, as mlx5_bond_0, lies on its first member's card."""
    for interface in system.names(f"{device_folder}/device/net"):
        master = os.path.basename(os.path.realpath(system.path(f"{_NET}/{interface}/master")))
        folder = f"{_NET}/{master}/bonding"
        # A bridge is a master too.
        if mode := system.text(f"{folder}/mode"):
            aggregator = system.text(f"{folder}/ad_aggregator")
            names = (system.text(f"{folder}/slaves") or "").split()
            return Bond(master, mode.split()[0], [_member(system, x, aggregator) for x in names])
    return None


def _member(system: System, name: str, aggregator: str | None) -> BondMember:
    link = system.text(f"{_NET}/{name}/bonding_slave/mii_status")
    own = system.text(f"{_NET}/{name}/bonding_slave/ad_aggregator_id")
    # A link that is down refuses to give its speed.
    speed = system.text(f"{_NET}/{name}/speed") if link == "up" else None
    return BondMember(
        name=name,
        has_link=link == "up" if link else None,
        megabits=parse_count(speed or ""),
        is_aggregated=own == aggregator if own and aggregator else None,
    )
