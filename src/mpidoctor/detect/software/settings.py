"""Whether the build can honour the settings in effect."""

from __future__ import annotations

import re
from collections.abc import Iterator

from mpidoctor.detect.evidence.route.model import Route
from mpidoctor.detect.evidence.software import (
    chosen_providers,
    is_certain,
    network_in_use,
    provider_setting,
)
from mpidoctor.detect.signal import Grade, Signal, Value, note, phrase, signal
from mpidoctor.probe.records.node import NodeReport
from mpidoctor.record.submission import Submission

# The starts of the transports' names that each of UCX's aliases stands for.
_UCX_ALIASES = {
    "mm": ("posix", "sysv", "xpmem"),
    "sm": ("posix", "sysv", "xpmem", "cma", "knem"),
    "shm": ("posix", "sysv", "xpmem", "cma", "knem"),
    "ib": ("rc", "ud", "dc", "srd"),
    "rc_v": ("rc_verbs",),
    "rc_x": ("rc_mlx5",),
    "ud_v": ("ud_verbs",),
    "ud_x": ("ud_mlx5",),
    "dc_x": ("dc_mlx5",),
    **{
        name: (f"{name}_",)
        for name in ("rc", "ud", "dc", "ugni", "cuda", "rocm", "ze", "gaudi", "gga")
    },
}
_NOT_UCX_TRANSPORTS = ("all", "rdmacm", "sockcm")
_LIBRARIES = {"OMPI": "Open MPI", "UCX": "UCX"}


def check_settings(node: NodeReport, _submission: Submission, route: Route) -> Iterator[Signal]:
    stack = node.stack
    if not stack:
        return
    settings = route.settings
    network = network_in_use(stack, settings)
    grade = Grade.PROOF if network and is_certain(stack) else Grade.SUPPORTS
    # Open MPI, left to choose, passes over a library that cannot start.
    taken = network or (route.library if route.ports and route.is_certain else None)
    if stack.libfabric and stack.libfabric.providers and taken in ("libfabric", None):
        offered, choice = stack.libfabric.providers, chosen_providers(stack, settings)
        variable = provider_setting(stack, settings)
        present = {name: _has_provider(name, offered) for name in _included(choice)}
        yield from _choice(variable, present, stack.libfabric.path, offered, grade)
    if stack.ucx and stack.ucx.transports and taken in ("ucx", None):
        offered, choice = stack.ucx.transports, settings.get("UCX_TLS", "")
        present = {name: _has_transport(name, offered) for name in _included(choice)}
        yield from _choice("UCX_TLS", present, stack.ucx.path, offered, grade)
    for setting in stack.unaccepted:
        yield note(
            "setting-ignored",
            "setting-unknown",
            ignored_settings=(setting.name,),
            source=setting.source,
            library=_LIBRARIES.get(setting.name.partition("_")[0], "libfabric"),
        )


def _choice(
    variable: str, present: dict[str, bool], library: str, offered: list[str], grade: Grade
) -> Iterator[Signal]:
    lacking = tuple(name for name, is_present in present.items() if not is_present)
    names: dict[str, Value] = {
        "variable": variable,
        "lacking": lacking,
        "library": library,
        "offered": tuple(offered),
    }
    if lacking and any(present.values()):
        yield note("setting-ignored", "choice-lacking", **names)
    elif lacking:
        lack = phrase("choice-lacking", **names)
        yield signal(grade, "wrong-provider", "choice-impossible", variable=variable, lack=lack)


def _included(choice: str) -> list[str]:
    return [] if choice.startswith("^") else re.findall(r"[^,\s]+", choice)


def _has_provider(name: str, offered: list[str]) -> bool:
    known = {provider.lower().removeprefix("ofi_") for provider in offered}
    return all(layer.removeprefix("ofi_") in known for layer in name.split(";") if layer)


def _has_transport(name: str, offered: list[str]) -> bool:
    name = name.lstrip("\\").partition(":")[0]
    starts = _UCX_ALIASES.get(name, ())
    return name in (*offered, *_NOT_UCX_TRANSPORTS) or any(t.startswith(starts) for t in offered)
