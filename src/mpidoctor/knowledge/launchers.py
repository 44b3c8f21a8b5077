"""How the launchers of the knowledge files relate to each other."""

from __future__ import annotations

from msgspec.structs import asdict, replace

from mpidoctor.knowledge.schema import Knowledge, Launcher, LauncherOptions


def with_inherited_options(launcher: Launcher, knowledge: Knowledge) -> Launcher:
    """A launcher that is `like` another has that one's options as well as its own."""
    merged = asdict(launcher.options)
    seen = {launcher.id}
    like = launcher.like
    while like:
        if like not in knowledge.launchers:
            raise ValueError(f"unknown launcher {like!r}")
        if like in seen:
            raise ValueError(f"the launcher {like!r} is like itself")
        seen.add(like)
        for name, inherited in asdict(knowledge.launchers[like].options).items():
            own = merged[name]
            merged[name] = inherited | own if isinstance(own, dict) else inherited + own
        like = knowledge.launchers[like].like
    return replace(launcher, options=LauncherOptions(**merged))
