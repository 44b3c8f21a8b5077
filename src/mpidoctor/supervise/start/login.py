"""Log in to one node as the launcher would, and look for what its daemon needs."""

from __future__ import annotations

import os
import re
import shlex
import socket
import sys
from typing import NamedTuple

from msgspec.structs import replace

from mpidoctor.launchers.command_line import LaunchLine
from mpidoctor.record.start import NAME_FAULTS, CallBack, Reach
from mpidoctor.supervise.start.daemon_calls import DaemonCall, beside_launcher
from mpidoctor.supervise.start.detached import run_detached
from mpidoctor.supervise.start.port_back import CALLER, Listener, own_address_towards
from mpidoctor.supervise.start.remote_shell import RemoteShell

_SECONDS = 15
_KEPT_LINES = 3
# ssh takes the first value that it is given, so these go before the launcher's.
_SSH_OPTIONS = """BatchMode=yes UpdateHostKeys=no ControlMaster=no ClearAllForwardings=yes
AddKeysToAgent=no ConnectTimeout=6"""
# One line without a "!", since the login shell may be csh.
_LOOK = (
    "echo @mpidoctor-in@; daemon=$1 beside=$2 libraries=$3 y=$4; shift 4; "
    'if [ -z "$daemon" ]; then :; '
    'elif file=$(command -v "$daemon") && [ -x "$file" ]; then echo @mpidoctor-daemon@; '
    'LC_ALL=C ldd "$file" | grep "=> not found"; '
    "else echo @mpidoctor-no-daemon@; fi; "
    # Whether it would start under --prefix, which also sets the library path.
    'if [ -x "$beside" ]; then LC_ALL=C LD_LIBRARY_PATH="$libraries:$LD_LIBRARY_PATH" '
    'ldd "$beside" | grep -q "=> not found" || echo @mpidoctor-beside@; fi; '
    '[ -x "$y" ] || y=python3; '
    '[ $# = 0 ] || "$y" -I -S -c "import sys; exec(bytes.fromhex(sys.argv.pop(1)))" "$@"'
)


class _Route(NamedTuple):
    options: list[str]
    # What the user's ssh configuration makes of the node's name.
    host: str
    is_relayed: bool = False


def reach(
    line: LaunchLine, shell: RemoteShell, call: DaemonCall, listener: Listener | None
) -> Reach:
    """Without a listener, the way back is not tried."""
    route = _route(line, shell, call)
    seen = Reach(node=call.node, shell=shell.name, login="untried", daemon=call.daemon)
    if route.is_relayed:
        return seen
    direct = own_address_towards(route.host)
    daemon = call.daemon or ""
    beside = beside_launcher(line, daemon)
    prefix = os.path.dirname(os.path.dirname(beside))
    words = ["/bin/sh", "-c", _LOOK, "mpidoctor", daemon, beside]
    words += [f"{prefix}/lib:{prefix}/lib64", sys.executable]
    if listener:
        addresses = dict.fromkeys(filter(None, [*call.addresses, direct]))
        words += [CALLER.encode().hex(), listener.token, str(listener.port), *addresses]
    code = call.before + shlex.join(words) + call.after
    command = [shell.path, *route.options, *call.options, call.target, code]
    status, output = run_detached(command, line.environment, _SECONDS)
    if "@mpidoctor-in@" not in output:
        said = [x.strip()[:200] for x in output.splitlines() if x.strip("@ \r")][-_KEPT_LINES:]
        # A server that is slow to greet may yet let the launcher in, which waits longer.
        is_slow = status is None or "banner exchange" in output
        seen = replace(seen, said=said, resolves=_resolves(route.host))
        return replace(seen, login="hung" if is_slow else "failed")
    outcomes = dict(re.findall(r"@mpidoctor-back:([\w.-]+):(\w+)@", output))
    is_whole = all(each in outcomes for each in call.addresses)
    if listener and listener.port != call.port:
        # A firewall may treat the two ports differently, but a bad name is bad for both.
        is_whole = all(outcomes.get(each) in NAME_FAULTS for each in call.addresses)
    found = re.search("@mpidoctor-(no-)?daemon@", output)
    return replace(
        seen,
        login="ok",
        has_daemon=not found[1] if found else None,
        missing_libraries=sorted(set(re.findall(r"(\S+) => not found", output))),
        prefix=prefix if daemon and "@mpidoctor-beside@" in output else None,
        port=call.port,
        offered=[CallBack(each, outcomes[each]) for each in call.addresses] if is_whole else [],
        direct=CallBack(direct, outcomes[direct]) if direct and direct in outcomes else None,
    )


def _route(line: LaunchLine, shell: RemoteShell, call: DaemonCall) -> _Route:
    name = call.target.rpartition("@")[2]
    if not os.path.basename(os.path.realpath(shell.path)).startswith("ssh"):
        return _Route([], name)
    # OpenSSH prints its settings for this host, and connects nowhere.
    asked = run_detached([shell.path, "-G", *call.options, call.target], line.environment, _SECONDS)
    settings = dict(re.findall(r"(?m)^(\w+) (.*)$", asked.output))
    if "hostname" not in settings:
        return _Route([], name)
    # A new key is written to the first of these files, and all of them are read.
    files = f"UserKnownHostsFile=/dev/null {settings.get('userknownhostsfile', '')}"
    options = [word for each in (*_SSH_OPTIONS.split(), files) for word in ("-o", each)]
    is_relayed = any(settings.get(key, "none") != "none" for key in ("proxyjump", "proxycommand"))
    return _Route(options, settings["hostname"], is_relayed)


def _resolves(host: str) -> bool:
    try:
        return bool(socket.getaddrinfo(host, None))
    except (OSError, UnicodeError):
        return False
