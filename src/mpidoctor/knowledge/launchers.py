"""The [[launcher]] table. These are named tuples, so that a job need not wait for msgspec."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Optional


class LauncherOptions(NamedTuple):
    """Options are named without their dashes."""

    no_value: list[str] = []
    one_value: list[str] = []
    two_values: list[str] = []
    four_values: list[str] = []
    optional_value: list[str] = []
    assignment: list[str] = []
    synonyms: dict[str, str] = {}
    telltale: list[str] = []
    ranks: list[str] = []
    repeats_ranks: list[str] = []
    hosts: list[str] = []
    host_file: list[str] = []
    hides_program: list[str] = []
    redirects: dict[str, str] = {}
    sets: dict[str, str] = {}
    stands_for: dict[str, str] = {}

    def names(self) -> list[str]:
        with_values = self.one_value + self.two_values + self.optional_value + self.assignment
        return self.no_value + with_values + self.four_values


class Launcher(NamedTuple):
    id: str
    family: str
    names: list[str]
    answers: dict[str, str]
    rank_variable: str
    source: str
    # Not read, but a site's file may have it.
    size_variable: Optional[str] = None
    local_rank_variable: Optional[str] = None
    local_size_variable: Optional[str] = None
    ask: list[str] = ["--version"]
    ask_if: Optional[str] = None
    contents: list[str] = []
    like: Optional[str] = None
    # The word that stands between the launcher's name and its options.
    subcommand: Optional[str] = None
    bundles: bool = False
    abbreviates: bool = False
    options: LauncherOptions = LauncherOptions()


Launchers = Mapping[str, Launcher]


def with_inherited_options(launcher: Launcher, launchers: Launchers) -> Launcher:
    """A launcher that is `like` another has that one's options as well as its own, which win."""
    merged: dict[str, Any] = launcher.options._asdict()
    seen = {launcher.id}
    like = launcher.like
    while like:
        if like not in launchers:
            raise ValueError(f"unknown launcher {like!r}")
        if like in seen:
            raise ValueError(f"the launcher {like!r} is like itself")
        seen.add(like)
        known = LauncherOptions(**merged).names()
        for name, inherited in launchers[like].options._asdict().items():
            own = merged[name]
            if name.endswith(("_value", "_values")):
                inherited = [option for option in inherited if option not in known]
            merged[name] = inherited | own if isinstance(own, dict) else inherited + own
        like = launchers[like].like
    return launcher._replace(options=LauncherOptions(**merged))
