"""Flux's flux run."""

from __future__ import annotations

import os
from collections.abc import Mapping

from mpidoctor.errors import InputError
from mpidoctor.launchers.family import Family
from mpidoctor.launchers.options import MARK_ADVICE, Option, Segment


class FluxRun(Family):
    """Its --env takes patterns and expands templates, so settings go through env."""

    name = "flux"
    command = "flux"
    belongs_to_scheduler = True
    launcher_only_prefixes = ("FLUX_",)
    nodes_option = "nodes"
    folder_option = "cwd"
    output_label = rb"\d+: "

    def is_separator(self, before: list[str], after: list[str]) -> bool:
        return False

    def read_operands(self, segment: Segment, is_marked: bool) -> Segment:
        if not is_marked and segment.value_of("run") is None:
            raise InputError(f"of Flux's commands only 'flux run' is understood; {MARK_ADVICE}")
        return segment

    def naming_options(
        self, segments: list[Segment], environment: Mapping[str, str]
    ) -> list[Option]:
        """A job is named after its program."""
        segment = segments[0]
        if segment.value_of("run") is None or segment.value_of("job-name") is not None:
            return []
        name = os.path.basename(segment.program[0])
        return [Option([f"--job-name={name}"], "job-name", (name,))]

    def spell_command(self, options: str) -> str:
        return f"flux run {options} ..."
