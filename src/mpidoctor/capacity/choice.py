"""The model that stands for a job, going by its libraries, settings and adapter."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping

from mpidoctor.capacity.measured import Hardware
from mpidoctor.capacity.models import MODELS, adapter_for
from mpidoctor.capacity.setup import Setup
from mpidoctor.knowledge.conditions import Situation

# From about here UCX prefers DC to RC, and from the second it gives RC up.
_DC_RANKS, _RC_RANKS = 64, 256
_PROVIDERS = {"cxi": "ofi-cxi", "efa": "ofi-efa", "opx": "ofi-opx", "psm2": "psm2"}


def setup_in(
    situation: Situation, hardware: Hardware, transport: str, nodes: int, ranks_per_node: int
) -> Setup:
    """A job of this size, with the versions, settings and hardware that are known."""
    model = MODELS[transport]
    adapter = adapter_for(transport, hardware.adapter, situation.knowledge)
    return Setup(
        transport,
        nodes,
        ranks_per_node,
        adapter,
        version=situation.facts.get(model.library),
        settings=situation.settings,
        page_bytes=hardware.page_bytes,
        adapters=hardware.adapters if model.adapter == hardware.adapter else 1,
        bond_ports=hardware.bond_ports,
    )


def transport_in(
    situation: Situation, ranks: int, adapter: str | None = None, routed: Collection[str] = ()
) -> str | None:
    """`routed` has the library and provider of the job's route, which outrank all else in use."""
    uses, settings = situation.uses, situation.settings
    if "verbs" in routed:
        return _rxm(settings)
    if "ucx" in routed:
        return _ucx(situation, ranks)
    if native := next((_PROVIDERS[name] for name in routed if name in _PROVIDERS), None):
        return native
    uses = uses | set(routed)
    if "openib" in uses or any(name.startswith("OMPI_MCA_btl_openib_rec") for name in settings):
        return "openib"
    if "mrail" in uses:
        return "mvapich2-xrc" if settings.get("MV2_USE_XRC") == "1" else "mvapich2-rc"
    if "rxm" in uses or "verbs" in settings.get("FI_PROVIDER", "").partition("^")[0]:
        return _rxm(settings)
    if native := _native_transport(situation, adapter):
        return native
    return _ucx(situation, ranks) if "ucx" in uses else None


def _rxm(settings: Mapping[str, str]) -> str:
    return "ofi-rxm-srx" if settings.get("FI_OFI_RXM_USE_SRX") == "1" else "ofi-rxm"


def _ucx(situation: Situation, ranks: int) -> str:
    uses, settings = situation.uses, situation.settings
    allowed = set(re.findall(r"\b(rc|dc|ud)", settings.get("UCX_TLS", "").partition("^")[0]))
    allowed = allowed or ({"rc", "ud", "dc"} if "mlx5" in uses else {"rc", "ud"})
    if "dc" in allowed and (ranks >= _DC_RANKS or "rc" not in allowed):
        return "ucx-dc"
    return "ucx-rc" if "rc" in allowed and (ranks <= _RC_RANKS or "ud" not in allowed) else "ucx-ud"


def _native_transport(situation: Situation, adapter: str | None) -> str | None:
    """One that belongs to a single kind of adapter."""
    asked = situation.settings.get("FI_PROVIDER", "").lower()
    named = [_PROVIDERS[name] for name in _PROVIDERS if name == asked]
    named += [_PROVIDERS[name] for name in _PROVIDERS if name in situation.uses]
    if adapter is None:
        return next(iter(named), None)
    own = situation.knowledge.adapters[adapter].transports
    return next((each for each in [*named, *own] if each in own), None)


def adapter_in(situation: Situation) -> str | None:
    return next((name for name in situation.knowledge.adapters if name in situation.uses), None)
