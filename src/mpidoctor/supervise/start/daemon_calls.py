"""Learn from the launcher itself how it would start its daemon on each node.

The daemon's path depends on how the launcher was built and called, and its addresses on many
settings. So the launcher is started with a stand-in for its remote shell, which only takes notes.
"""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from mpidoctor.cachedir import cache_folder
from mpidoctor.launchers.command_line import LaunchLine
from mpidoctor.record.nodesets import short_name
from mpidoctor.supervise.start.detached import awaiting_heirs, run_detached
from mpidoctor.supervise.start.remote_shell import RemoteShell, with_stand_in

_STAND_IN = '#!/bin/sh\nprintf "%s\\0" "$@" >"$0.part.$$" && mv "$0.part.$$" "$0.call.$$"\n'
_SECONDS, _QUIET_SECONDS, _HEIRS_SECONDS = 8, 1, 5
# Otherwise Open MPI leaves most nodes to their peers.
_FROM_HERE = {"OMPI_MCA_plm_rsh_no_tree_spawn": "1", "PRTE_MCA_plm_ssh_no_tree_spawn": "1"}
_DAEMON = re.compile(r'(?<![^\s;])"?((?:[^\s;"]*/)?(?:orted|prted|hydra_(?:pmi|bstrap)_proxy))"? ')
_CALL_BACK = re.compile(
    r"_hnp_uri [^ ]*;tcp://([\d.,]+):(\d+)(?![^ ]*tcp6)"
    r"|--control-port ([\w.-]+):(\d+)"
    r"|--upstream-host ([\w.-]+) --upstream-port (\d+)"
)


class DaemonCall(NamedTuple):
    node: str
    # The remote shell's options, and the node as the launcher spells it, which may have a user.
    options: list[str]
    target: str
    # Code for the node's login shell, which stands before and after the daemon's command.
    before: str
    after: str
    daemon: str | None
    # Where the daemon is to connect.
    addresses: list[str]
    port: int | None


def daemon_calls(line: LaunchLine, shell: RemoteShell) -> list[DaemonCall]:
    """Return the calls for those of the line's hosts that the launcher would log in to."""
    # Open MPI cuts the domain off. An address has none.
    hosts = {short_name(x): x for x in line.hosts if not x[0].isdigit()}
    hosts.update({x: x for x in line.hosts})
    calls = (read_call(text.split("\0")[:-1], hosts) for text in _notes(line, shell))
    return sorted(filter(None, calls), key=lambda call: call.node)


def _notes(line: LaunchLine, shell: RemoteShell) -> list[str]:
    """Return the arguments of each call, once the launcher's port is free again."""
    cache_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
    # /tmp is often mounted with noexec.
    with _scratch(cache_folder()) as folder, _scratch(Path("/tmp")) as session:
        stand_in = folder / shell.name
        stand_in.write_text(_STAND_IN)
        stand_in.chmod(0o700)
        # Launchers that share a temporary folder remove each other's files.
        settings = {"TMPDIR": str(session), **(_FROM_HERE if line.family.name == "openmpi" else {})}
        changed = with_stand_in(line.with_settings(settings), shell, str(stand_in))
        here = ("localhost", short_name(os.uname().nodename))
        expected = len({x for x in line.hosts if short_name(x) not in here})
        count, changed_at = 0, 0.0

        def have_all_come() -> bool:
            nonlocal count, changed_at
            if (now := len(list(folder.glob("*.call.*")))) != count:
                count, changed_at = now, time.monotonic()
            # A host can be this machine under another name, or get no rank.
            is_quiet = time.monotonic() - changed_at > _QUIET_SECONDS
            return count > 0 and (count >= expected or is_quiet)

        # Hydra gives up when the first stand-in exits. The others are then still at work, and they
        # and its local proxy have inherited the socket that it listened on.
        with awaiting_heirs(_HEIRS_SECONDS) as descriptor:
            command = changed.with_program(lambda _: ["true"])
            run_detached(command, os.environ, _SECONDS, have_all_come, (descriptor,))
        return [os.fsdecode(path.read_bytes()) for path in folder.glob("*.call.*")]


@contextlib.contextmanager
def _scratch(parent: Path) -> Iterator[Path]:
    """TemporaryDirectory would raise if a late stand-in wrote while it is removed."""
    folder = tempfile.mkdtemp(prefix="mpidoctor-", dir=parent)
    try:
        yield Path(folder)
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def beside_launcher(line: LaunchLine, daemon: str) -> str:
    """Return the daemon's path in the launcher's own installation."""
    folder = os.path.dirname(os.path.realpath(line.path or ""))
    return os.path.join(folder, os.path.basename(daemon))


def read_call(arguments: list[str], hosts: dict[str, str]) -> DaemonCall | None:
    """`hosts` has the job's nodes by each of their spellings. A call to any other is dropped."""
    place = next((i for i, x in enumerate(arguments) if x.rpartition("@")[2] in hosts), None)
    if place is None:
        return None
    target, code = arguments[place], " ".join(arguments[place + 1 :])
    daemon, back = _DAEMON.search(code), _CALL_BACK.search(code)
    addresses, port = [x for x in back.groups() if x] if back else ("", None)
    return DaemonCall(
        node=hosts[target.rpartition("@")[2]],
        options=arguments[:place],
        target=target,
        before=code[: daemon.start()] if daemon else "",
        # For sh and ksh, Open MPI puts it all in a subshell that reads .profile.
        after=" )" if daemon and code.endswith(" )") else "",
        daemon=daemon[1] if daemon else None,
        addresses=addresses.split(",") if addresses else [],
        port=int(port) if port else None,
    )
