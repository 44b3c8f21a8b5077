"""The table of launcher families, and what is looked up in it. `explain` imports this."""

from __future__ import annotations

from collections.abc import Mapping

from mpidoctor.errors import KnowledgeError
from mpidoctor.knowledge.launchers import Launcher, Launchers, with_inherited_options
from mpidoctor.knowledge.settings import ULIMIT
from mpidoctor.launchers.family import Family, UnknownFamily
from mpidoctor.launchers.flux import FluxRun
from mpidoctor.launchers.hydra import Hydra
from mpidoctor.launchers.mpirun_rsh import MpirunRsh
from mpidoctor.launchers.openmpi import OpenMpi
from mpidoctor.launchers.pals import Pals
from mpidoctor.launchers.srun import Srun
from mpidoctor.record.shell import quote

FAMILIES: dict[str, Family] = {
    family.name: family for family in (Srun(), OpenMpi(), Hydra(), Pals(), MpirunRsh(), FluxRun())
}
_UNKNOWN = UnknownFamily()


def family_of(launcher: Launcher | None) -> Family:
    return FAMILIES[launcher.family] if launcher else _UNKNOWN


def check_families(launchers: Launchers) -> None:
    """Raise KnowledgeError, with a line for each launcher entry whose family has no class."""
    problems = [
        f"launcher {entry.id!r}: unknown family {entry.family!r}; known are {', '.join(FAMILIES)}"
        for entry in launchers.values()
        if entry.family not in FAMILIES
    ]
    if problems:
        raise KnowledgeError("\n".join(problems))


def known_launchers(launchers: Launchers) -> list[Launcher]:
    """Return the entries with their inherited options, a site's first so that they win."""
    check_families(launchers)
    entries = reversed(list(launchers.values()))
    return [with_inherited_options(entry, launchers) for entry in entries]


def innermost_first(launchers: Launchers) -> list[Launcher]:
    """Return the entries with the schedulers' last: mpirun's ranks have their variables too."""
    check_families(launchers)
    return sorted(launchers.values(), key=lambda entry: family_of(entry).belongs_to_scheduler)


def spell(settings: Mapping[str, str], launcher: str | None) -> str:
    """Return shell lines that give the ranks these settings. `launcher` is a family's name."""
    family = FAMILIES.get(launcher or "", _UNKNOWN)
    lines, options = [], []
    for name, value in settings.items():
        if name.startswith(ULIMIT):
            lines.append(f"ulimit -{name.removeprefix(ULIMIT).lower()} {quote(value)}")
        elif line := _spell_own_setting(name, value):
            lines.append(line)
        elif option := family.spell_option(name, value):
            options.append(option)
        else:
            lines.append(f"export {name}={quote(value)}")
    if options:
        lines.append(family.spell_command(" ".join(options)))
    return "\n".join(lines)


def _spell_own_setting(name: str, value: str) -> str | None:
    for family in FAMILIES.values():
        if line := family.spell_own_setting(name, value):
            return line
    return None
