"""Open MPI's mpirun, and PRRTE's prterun."""

from __future__ import annotations

from collections.abc import Mapping

from mpidoctor.knowledge.settings import MCA
from mpidoctor.launchers.family import Family
from mpidoctor.launchers.lookup import EXEC, quoted_folders, search_code
from mpidoctor.launchers.options import Option, Segment
from mpidoctor.record.shell import quote

# mpirun reads these itself, and passes them to the ranks unasked.
_MCA_PREFIXES = (MCA, "PMIX_MCA_", "PRTE_MCA_")
# MPI_INFO_ENV has the command and its arguments from these.
_NAME_THE_PROGRAM = (
    'if [ -n "${OMPI_COMMAND+set}" ]; then OMPI_COMMAND=${1##*/}; mpidoctor_name=$1; shift; '
    'if [ $# = 0 ]; then unset OMPI_ARGV; else OMPI_ARGV="$*"; fi; '
    'set -- "$mpidoctor_name" "$@"; fi; '
)


class OpenMpi(Family):
    name = "openmpi"
    command = "mpirun"
    launcher_only_prefixes = ("PRTE_MCA_",)
    output_label = rb"\[\d+,\d+\]<stderr>: ?"

    def launcher_settings(self, settings: dict[str, str]) -> dict[str, str]:
        return {k: v for k, v in settings.items() if k.startswith(_MCA_PREFIXES) or k == "TMPDIR"}

    def forward(
        self, segment: Segment, settings: dict[str, str], variables: Mapping[str, str]
    ) -> Segment:
        if f"{MCA}mca_base_env_list" in variables:
            # Open MPI 4 refuses -x together with this list.
            return super().forward(segment, settings, variables)
        pairs = [f"{k}={v}" for k, v in settings.items() if not k.startswith(_MCA_PREFIXES)]
        return segment.with_options([Option(["-x", pair], "x", (pair,)) for pair in pairs])

    def start_code(self, segment: Segment, environment: Mapping[str, str]) -> str:
        code = _NAME_THE_PROGRAM
        if "/" not in segment.program[0]:
            if first := quoted_folders(segment.value_of("path") or ""):
                code += search_code(first)
            code += search_code("$PATH", f"{EXEC}; ") + search_code(".")
        return code + EXEC

    def search_folders(self, segment: Segment, path: list[str]) -> list[str]:
        return [*(segment.value_of("path") or "").split(":"), *path, "."]

    def sends_program(self, options: list[Option], environment: Mapping[str, str]) -> bool:
        return any(option.name in ("s", "preload-binary") for option in options)

    def spell_option(self, name: str, value: str) -> str | None:
        if name.startswith(MCA):
            return f"--mca {name.removeprefix(MCA)} {quote(value)}"
        if self.launcher_settings({name: value}):
            # -x would reach only the ranks.
            return None
        return f"-x {name}={quote(value)}"
