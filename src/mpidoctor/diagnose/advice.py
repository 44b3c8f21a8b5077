"""The remedies that fit a job's stack and versions, spelled for its launcher."""

from __future__ import annotations

import shlex
from collections.abc import Mapping

from msgspec.structs import replace

from mpidoctor.knowledge import conditions, schema
from mpidoctor.knowledge.conditions import Situation
from mpidoctor.knowledge.settings import MCA, ULIMIT, merged_settings
from mpidoctor.record.case import Observation
from mpidoctor.record.diagnosis import Remedy


def remedies(
    cause: schema.Cause, situation: Situation, observations: list[Observation]
) -> list[Remedy]:
    """Those for components known to be in use come first, and the rest say what they are for."""
    useless = [observation.settings for observation in observations if not observation.works]
    fitting = []
    for remedy in cause.remedy:
        settings = merged_settings(remedy.set, situation.settings)
        is_tried = any(remedy.set.items() <= tried.items() for tried in useless)
        if situation.holds(remedy.when) is False or (remedy.set and (is_tried or not settings)):
            continue
        unknown = [condition for condition in remedy.when if not situation.judge(condition)]
        scope = conditions.describe(unknown, situation.knowledge)
        advice = as_advice(remedy, settings, scope, launcher_of(situation))
        is_unseen = any(condition.startswith("uses ") for condition in unknown)
        place = (is_unseen, any(_is_for_idle(condition, situation) for condition in remedy.when))
        fitting.append((place, replace(advice, needs_unseen_component=is_unseen)))
    return [advice for _, advice in sorted(fitting, key=lambda pair: pair[0])]


def _is_for_idle(condition: str, situation: Situation) -> bool:
    terms = conditions.parse(condition)
    return all(x.test == "uses" and not x.negated and situation.is_idle(x.name) for x in terms)


def as_advice(
    remedy: schema.Remedy, settings: dict[str, str], scope: str, launcher: str | None
) -> Remedy:
    command = "\n".join(filter(None, [spell(settings, launcher), remedy.command]))
    return Remedy(
        remedy.text,
        remedy.who,
        remedy.cost,
        command or None,
        scope or None,
        settings,
        remedy.leaves_fast_network,
    )


def launcher_of(situation: Situation) -> str | None:
    if "launcher" in situation.facts:
        return situation.facts["launcher"]
    if "hydra" in situation.uses:
        return "hydra"
    return "openmpi" if "openmpi" in situation.uses and "slurm" not in situation.uses else None


def spell(settings: Mapping[str, str], launcher: str | None) -> str:
    """Shell lines that give the ranks these settings. Most launchers pass an export on."""
    lines, options = [], []
    for name, value in settings.items():
        quoted = shlex.quote(value)
        if name.startswith(ULIMIT):
            lines.append(f"ulimit -{name.removeprefix(ULIMIT).lower()} {quoted}")
        elif name == "SLURM_MPI_TYPE":
            lines.append(f"srun --mpi={quoted} ...")
        elif launcher == "openmpi" and name.startswith(MCA):
            options.append(f"--mca {name.removeprefix(MCA)} {quoted}")
        elif launcher == "openmpi":
            options.append(f"-x {name}={quoted}")
        elif launcher == "hydra":
            options.append(f"-genv {name} {quoted}")
        elif launcher == "mpirun_rsh":
            # The remote shell reads the value once more.
            options.append(f"{name}={shlex.quote(quoted)}")
        else:
            lines.append(f"export {name}={quoted}")
    if options and launcher == "mpirun_rsh":
        lines.append(f"mpirun_rsh ... {' '.join(options)} PROGRAM")
    elif options:
        lines.append(f"{'mpirun' if launcher == 'openmpi' else 'mpiexec'} {' '.join(options)} ...")
    return "\n".join(lines)
