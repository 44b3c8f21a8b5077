"""The commands, such as `env` and `timeout`, that stand before a launcher and then run it."""

from __future__ import annotations

import getopt
import os
import re
import shutil
from collections.abc import Container
from typing import NamedTuple

from mpidoctor.launchers.options import MARK

ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")
PRLIMIT_RESOURCES = (
    "as core cpu data fsize locks memlock msgqueue nice nofile nproc rss rtprio rttime "
    "sigpending stack"
)
# Short and long options as getopt takes them, and how many operands precede the command.
SYNTAX = {
    "env": ("ivu:", "ignore-environment debug unset=", 0),
    "timeout": ("fpvk:s:", "foreground preserve-status verbose kill-after= signal=", 1),
    "time": ("apqvf:o:", "append portability quiet verbose format= output=", 0),
    "nice": ("0123456789n:", "adjustment=", 0),
    "taskset": ("ac", "all-tasks cpu-list", 1),
    "numactl": (
        "abli:m:N:C:p:P:w:",
        "all balancing localalloc interleave= weighted-interleave= membind= cpunodebind= cpubind= "
        "physcpubind= preferred= preferred-many=",
        0,
    ),
    "ionice": ("tc:n:", "ignore class= classdata=", 0),
    "nohup": ("", "", 0),
    "stdbuf": ("i:o:e:", "input= output= error=", 0),
}


class Wrapper(NamedTuple):
    words: list[str]
    is_env: bool = False
    clears: bool = False
    unsets: tuple[str, ...] = ()
    assignments: dict[str, str] = {}

    def all_words(self) -> list[str]:
        return self.words + [f"{name}={value}" for name, value in self.assignments.items()]


def read_wrappers(words: list[str]) -> tuple[list[Wrapper], list[str]]:
    """Return the wrappers that we understand, and the words after them."""
    wrappers: list[Wrapper] = []
    while words and words[0] != MARK:
        # Only a shell understands bare assignments, and the line is run without one.
        found = _read_wrapper(["env", *words] if ASSIGNMENT.match(words[0]) else words)
        if found is None:
            break
        wrapper, words = found
        wrappers.append(wrapper)
    return wrappers, words


def is_wrapper(word: str) -> bool:
    return os.path.basename(word) in (*SYNTAX, "prlimit")


def _read_wrapper(words: list[str]) -> tuple[Wrapper, list[str]] | None:
    if not is_wrapper(words[0]):
        return None
    name = os.path.basename(words[0])
    if name == "prlimit":
        return _read_prlimit(words)
    letters, long_options, operands = SYNTAX[name]
    try:
        options, rest = getopt.getopt(words[1:], letters, long_options.split())
    except getopt.GetoptError:
        return None
    end = len(words) - len(rest) + operands
    if name != "env":
        return Wrapper(words[:end]), words[end:]
    clears = any(option in ("-i", "--ignore-environment") for option, _ in options)
    if rest[:1] == ["-"]:
        clears, end, rest = True, end + 1, rest[1:]
    unsets = tuple(value for option, value in options if option in ("-u", "--unset"))
    assignments = {}
    while rest and "=" in rest[0]:
        variable, _, value = rest.pop(0).partition("=")
        assignments[variable] = value
    return Wrapper(words[:end], True, clears, unsets, assignments), rest


def _read_prlimit(words: list[str]) -> tuple[Wrapper, list[str]] | None:
    """Read prlimit by a pattern, since Python's getopt cannot read optional values."""
    limit = rf"--({PRLIMIT_RESOURCES.replace(' ', '|')})(=.*)?|-[cdefilmnqrstuvxy].*"
    end = 1
    while end < len(words) and words[end].startswith("-"):
        end += 1
        if words[end - 1] == "--":
            break
        if not re.fullmatch(limit, words[end - 1]):
            return None
    return Wrapper(words[:end]), words[end:]


def wrapper_words(wrappers: list[Wrapper]) -> list[str]:
    return [word for wrapper in wrappers for word in wrapper.all_words()]


def environment_after(wrappers: list[Wrapper]) -> dict[str, str]:
    environment = dict(os.environ)
    for wrapper in wrappers:
        if wrapper.clears:
            environment.clear()
        for name in wrapper.unsets:
            environment.pop(name, None)
        environment.update(wrapper.assignments)
    return environment


def find_command(word: str, environment: dict[str, str]) -> str | None:
    found = shutil.which(word, path=environment.get("PATH", os.defpath))
    return found and os.path.abspath(found)


def without_variables(wrappers: list[Wrapper], names: Container[str]) -> list[Wrapper]:
    kept = []
    for wrapper in wrappers:
        others = {name: value for name, value in wrapper.assignments.items() if name not in names}
        if others or wrapper.words != ["env"]:
            kept.append(wrapper._replace(assignments=others))
    return kept


def without_assignments(command: list[str], names: Container[str]) -> list[str]:
    """Return the command without what an `env` before its program assigns to these names."""
    leading, program = read_wrappers(command)
    if program and any(name in names for wrapper in leading for name in wrapper.assignments):
        return wrapper_words(without_variables(leading, names)) + program
    return command


def with_variables(wrappers: list[Wrapper], variables: dict[str, str]) -> list[Wrapper]:
    """Return the wrappers with the variables set last, where no `env -i` can undo them."""
    if not variables:
        return wrappers
    if wrappers and wrappers[-1].is_env:
        last = wrappers[-1]
        return [*wrappers[:-1], last._replace(assignments=last.assignments | variables)]
    env = "env" if find_command("env", environment_after(wrappers)) else "/usr/bin/env"
    return [*wrappers, Wrapper([env], is_env=True, assignments=dict(variables))]
