"""Make settings reach every rank, in the way of each family of launchers."""

from __future__ import annotations

import re

from mpidoctor.knowledge.schema import Launcher, LauncherOptions
from mpidoctor.launch import mpirun_rsh, wrappers
from mpidoctor.launch.options import SETTING_WORD, Option, Segment
from mpidoctor.launch.wrappers import Wrapper

# mpirun reads these itself, and passes them to the ranks unasked.
MCA_PREFIXES = ("OMPI_MCA_", "PMIX_MCA_", "PRTE_MCA_")
HYDRA_PREFIXES = ("HYDRA_", "I_MPI_", "MPIEXEC_")
EXPORT_ITEM = re.compile(r"""(?:"[^"]*"|'[^']*'|[^,])+""")


def for_launcher(settings: dict[str, str], launcher: Launcher | None) -> dict[str, str]:
    """The settings that belong in the launcher's own environment."""
    if launcher is None or launcher.family not in ("openmpi", "hydra"):
        return settings
    prefixes = MCA_PREFIXES if launcher.family == "openmpi" else HYDRA_PREFIXES
    return {name: value for name, value in settings.items() if name.startswith(prefixes)}


def without_conflicts(
    segment: Segment, settings: dict[str, str], launcher: Launcher | None
) -> Segment:
    known = launcher.options if launcher else LauncherOptions()
    options = [option for option in segment.options if _variable(option, known) not in settings]
    leading, program = wrappers.read_wrappers(segment.program)
    if program and any(name in settings for wrapper in leading for name in wrapper.assignments):
        kept = wrappers.without_variables(leading, settings)
        return Segment(options, wrappers.wrapper_words(kept) + program)
    return Segment(options, segment.program)


def _variable(option: Option, known: LauncherOptions) -> str | None:
    if option.name == SETTING_WORD:
        return option.values[0].partition("=")[0]
    if option.name in known.sets and option.values:
        return known.sets[option.name] + option.values[0].partition("=")[0]
    return known.stands_for.get(option.name)


def forwarded(
    segments: list[Segment],
    settings: dict[str, str],
    launcher: Launcher | None,
    environment: dict[str, str],
) -> list[Segment]:
    if launcher and launcher.family == "openmpi":
        options = (option for segment in segments for option in segment.options)
        variables = {*environment, *(_variable(option, launcher.options) for option in options)}
        if "OMPI_MCA_mca_base_env_list" in variables:
            # Open MPI 4 refuses -x beside this list.
            launcher = None
    return [_forward(segment, settings, launcher, environment) for segment in segments]


def _forward(
    segment: Segment,
    settings: dict[str, str],
    launcher: Launcher | None,
    environment: dict[str, str],
) -> Segment:
    if launcher is None or launcher.family == "pals":
        # Whatever a launcher does with its environment, it can run env.
        assign = Option(Wrapper(["env"], assignments=settings).all_words())
        return Segment([*segment.options, assign], segment.program)
    options = segment.options
    if launcher.family == "srun":
        return Segment(_with_exports(options, settings, environment), segment.program)
    if launcher.family == "hydra":
        added = [Option(["-env", *pair], "env", pair) for pair in settings.items()]
    elif launcher.family == "mpirun_rsh":
        added = [mpirun_rsh.setting(name, value, options) for name, value in settings.items()]
    else:
        pairs = [f"{k}={v}" for k, v in settings.items() if not k.startswith(MCA_PREFIXES)]
        added = [Option(["-x", pair], "x", (pair,)) for pair in pairs]
    return Segment(_with_options(options, added), segment.program)


def _with_options(options: list[Option], added: list[Option]) -> list[Option]:
    """After the last option that we know, and so before any `--` or wrapper of the program."""
    end = max((place for place, option in enumerate(options, 1) if option.name), default=0)
    return options[:end] + added + options[end:]


def _with_exports(
    options: list[Option], settings: dict[str, str], environment: dict[str, str]
) -> list[Option]:
    # sbatch --export reaches srun through the environment.
    inherited = environment.get("SRUN_EXPORT_ENV") or environment.get("SLURM_EXPORT_ENV") or "ALL"
    given = [option.values[0] for option in options if option.name == "export"]
    items = EXPORT_ITEM.findall(given[-1] if given else inherited)
    kept = [i for i in items if i.upper() != "NONE" and i.partition("=")[0] not in settings]
    if not any(item.upper() == "ALL" for item in kept):
        # By name alone, since a value may hold commas.
        kept += settings
    if kept == items:
        return options
    value = ",".join(kept)
    others = [option for option in options if option.name != "export"]
    return _with_options(others, [Option([f"--export={value}"], "export", (value,))])
