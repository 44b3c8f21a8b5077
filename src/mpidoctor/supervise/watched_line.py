"""The command line of a watched job, whose launcher must treat the program as it would bare."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from mpidoctor.launchers.command_line import LaunchLine
from mpidoctor.launchers.lookup import EXEC, is_found
from mpidoctor.launchers.options import Segment
from mpidoctor.launchers.wrappers import wrapper_words
from mpidoctor.supervise.shim import shell_for, shim


class WatchedLine(NamedTuple):
    words: list[str]
    # Why some or all ranks are not watched.
    unwatched: str | None = None


def watched_line(
    line: LaunchLine, folder: Path, mode: str, preload: str, environment: Mapping[str, str]
) -> WatchedLine:
    """Return the line with the shim before each rank. `preload` is shell code to run after it."""
    launchers = [line.launcher] if line.launcher else []
    before = shim(folder.absolute(), os.urandom(6).hex(), launchers, mode, environment)
    family, own = line.family, line.environment
    if family.sends_program([x for each in line.segments for x in each.options], own):
        why = f"{line.command} sends the program to the nodes, so nothing can stand before it"
        if family.belongs_to_scheduler:
            return WatchedLine(line.words, f"{why}. Copy it first, as with sbcast")
        # From above the launcher, the ranks on this machine are still seen.
        leading = wrapper_words(line.leading)
        words = [*leading, *before, *line.words[len(leading) :]]
        return WatchedLine(words, f"{why}, and only the ranks on this machine are watched")
    if missing := next((each for each in line.segments if _is_missing(each, line)), None):
        name = missing.program[0]
        why = f"{name} is not on this machine. If only the nodes have it, start it as: env {name}"
        return WatchedLine(line.words, why)

    def watched(segment: Segment) -> Segment:
        if not segment.program:
            return segment
        code = preload + family.start_code(segment, own)
        return segment._replace(program=[*before, *starter(code, environment), *segment.program])

    first, *others = map(watched, line.segments)
    first = first.with_options(family.naming_options(line.segments, own))
    return WatchedLine(line._replace(segments=[first, *others]).words)


def starter(code: str, environment: Mapping[str, str]) -> list[str]:
    """Return the words that have this shell code start the program that follows them."""
    return [] if code == EXEC else [*shell_for(environment), "-c", code, "mpidoctor"]


def _is_missing(segment: Segment, line: LaunchLine) -> bool:
    """Whether the launcher will not find the program, and so has a message of its own to give."""
    words = " ".join(word for option in segment.options for word in option.words)
    is_elsewhere = "PATH" in words or "container" in words or "image" in words
    if not (line.launcher and segment.program) or is_elsewhere:
        return False
    path = line.environment.get("PATH", os.defpath).split(":")
    # A launcher that is called by its path may put its own folder on the ranks' PATH.
    path.append(os.path.dirname(line.path or ""))
    folder = line.option_value(line.family.folder_option) or "."
    folder = segment.value_of(line.family.folder_option) or folder
    return not is_found(segment.program[0], folder, line.family.search_folders(segment, path))
