"""Read `apptainer exec [options] IMAGE PROGRAM`, and its Singularity spelling."""

from __future__ import annotations

import os
from typing import NamedTuple

from .wrappers import past_wrappers

_RUNTIMES = ("apptainer", "singularity")
_WITH_VALUE = """add-caps app apply-cgroups authfile bind blkio-weight blkio-weight-device cdi-dirs
containlibs cpu-shares cpus cpuset-cpus cpuset-mems cwd device dmtcp-launch dmtcp-restart dns
docker-host drop-caps env env-file fusemount home hostname memory memory-reservation memory-swap
mount netns-path network network-args no-env no-mount overlay pem-path pids-limit pwd
runscript-timeout scratch security tmpdir workdir""".split()  # noqa: SIM905
_ALONE = """allow-setuid cleanenv compat contain containall disable-cache docker-login fakeroot
ignore-fakeroot-command ignore-subuid ignore-userns intel-hpu ipc keep-privs net no-eval no-home
no-https no-init no-nv no-pid no-privs no-rocm no-umask nv nvccli oom-kill-disable passphrase pid
rocm sharens underlay unsquash userns uts writable writable-tmpfs""".split()  # noqa: SIM905
_LETTERS_WITH_VALUE, _LETTERS_ALONE = "BHoSW", "ecCfinpuw"


class ContainerCommand(NamedTuple):
    runtime: str
    # Up to and including `exec` or `run`.
    head: list[str]
    options: list[list[str]]
    # None after an option that is not known; `program` then holds all that follows.
    image: str | None
    program: list[str]

    @property
    def is_runscript(self) -> bool:
        return self.head[-1] == "run"

    @property
    def words(self) -> list[str]:
        options = [word for option in self.options for word in option]
        return [*self.head, *options, *([] if self.image is None else [self.image]), *self.program]

    def executing(self, program: list[str]) -> list[str]:
        return self._replace(head=[*self.head[:-1], "exec"], program=program).words


def read_container_command(words: list[str]) -> ContainerCommand | None:
    rest = past_wrappers(words, {})
    runtime = os.path.basename(rest[0]) if rest else ""
    if runtime not in _RUNTIMES:
        return None
    rest = rest[1:]
    while rest and rest[0].startswith("-"):
        rest = rest[2:] if rest[0] in ("-c", "--config") else rest[1:]
    if not rest or rest[0] not in ("exec", "run"):
        return None
    head, rest = words[: len(words) - len(rest) + 1], rest[1:]
    options = []
    while rest and (length := _option_length(rest[0])):
        options.append(rest[:length])
        rest = rest[length:]
    if not rest or rest[0].startswith("-"):
        return ContainerCommand(runtime, head, options, None, rest)
    return ContainerCommand(runtime, head, options, rest[0], rest[1:])


def _option_length(word: str) -> int:
    """In words; 0 for anything but a known option."""
    if word.startswith("--"):
        return 1 if "=" in word or word[2:] in _ALONE else 2 if word[2:] in _WITH_VALUE else 0
    if not word.startswith("-") or word == "-":
        return 0
    letters = word[1:].lstrip(_LETTERS_ALONE)
    if letters and letters[0] not in _LETTERS_WITH_VALUE:
        return 0
    return 2 if len(letters) == 1 else 1
