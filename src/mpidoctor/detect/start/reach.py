"""What the logins to the nodes that the launcher did not reach have shown."""

from __future__ import annotations

import re
from collections.abc import Iterator

from mpidoctor.detect.evidence.parsed_case import ParsedCase
from mpidoctor.detect.signal import Grade, Signal, Value, note, phrase
from mpidoctor.detect.start.looks import is_named, library_places, looks_in, offer, seen
from mpidoctor.record.shell import quote
from mpidoctor.record.start import NAME_FAULTS, OK, Reach, StartLook

CAUSES = ("remote-start", "host-unresolved", "port-blocked", "wrong-interface")
_UNKNOWN_NAME = re.compile(r"(?i)resolv|resolution|unknown host|not known|no address")
_LOGIN_FAILURES = {
    "login-host-key": "host key",
    "login-refused": "permission denied|authentication",
    "login-no-server": "connect to host",
}
# With these, the packet was sent and something on its way dropped or rejected it.
_FILTERED = {
    "timeout": "got no answer",
    "ECONNREFUSED": "was refused",
    "EHOSTUNREACH": "was rejected (No route to host)",
    "EPERM": "was forbidden by the node itself",
    "EACCES": "was forbidden by the node itself",
}


def detect_unreached_nodes(parsed: ParsedCase) -> Iterator[Signal]:
    for look, manifest in looks_in(parsed):
        ending = manifest.ending
        # A job can have typed its password, run unwatched on that node, and failed of other things.
        fits = not ending or ending.stopped_at is not None or is_named(parsed, *CAUSES)
        for reach in look.reach:
            for found in _signals(reach, look):
                if found.grade.raises and not fits and reach.login != OK:
                    found = found.as_support()
                yield found.on(reach.node)


def _signals(reach: Reach, look: StartLook) -> Iterator[Signal]:
    if reach.login == "untried":
        yield note("login-untried", "login-untried")
    elif reach.login != OK:
        yield _login(reach)
    elif reach.has_daemon is False or reach.missing_libraries:
        yield _daemon(reach, look)
    elif reach.is_cut_off:
        yield _way_back(reach, look)
    elif reach.offered:
        yield note("login-works", "login-works", shell=reach.shell)


def _daemon(reach: Reach, look: StartLook) -> Signal:
    libraries = tuple(reach.missing_libraries)
    values: dict[str, Value] = {"node": reach.node, "daemon": reach.daemon, "libraries": libraries}
    key = "daemon-lacks-libraries" if reach.has_daemon else "daemon-missing"
    install = phrase(
        "install-daemons-libraries" if reach.has_daemon else "install-daemon", **values
    )
    cure = (offer(look, "prefix") if reach.prefix else None) or install
    places = library_places(look, reach.missing_libraries)
    return seen(Grade.PROOF, "remote-start", key, **values, places=places, cure=cure)


def _login(reach: Reach) -> Signal:
    said, node = " ".join(reach.said), reach.node
    # Another remote shell may know its nodes by other means than their names.
    needs_name = reach.shell in ("ssh", "rsh") or _UNKNOWN_NAME.search(said)
    if reach.resolves is False and needs_name:
        return seen(Grade.PROOF, "host-unresolved", "name-unknown-here", node=node, said=said)
    if reach.login == "hung":
        return seen(Grade.FITS, "remote-start", "login-hung", node=node, shell=reach.shell)
    kinds = (key for key, words in _LOGIN_FAILURES.items() if re.search(words, said, re.I))
    kind = next(kinds, None) if reach.shell == "ssh" else None
    return seen(
        Grade.PROOF,
        "remote-start",
        "login-failed",
        node=node,
        shell=reach.shell,
        said=said,
        why=phrase(kind, node=node, word=quote(node)) if kind else None,
        is_unknown=reach.resolves is False,
    )


def _way_back(reach: Reach, look: StartLook) -> Signal:
    first, direct = reach.offered[0], reach.direct
    works = direct.host if direct and direct.outcome == OK else None
    values = {"node": reach.node, "works": works, "instead": offer(look, "direct")}
    if first.outcome in NAME_FAULTS:
        key = f"name-back-{first.outcome}"
        return seen(Grade.PROOF, "host-unresolved", key, name=first.host, **values)
    hosts = tuple(each.host for each in reach.offered)
    if works:
        return seen(Grade.PROOF, "wrong-interface", "wrong-address-back", hosts=hosts, **values)
    # A login has just come from that address, so there is a route.
    how = _FILTERED.get((direct or first).outcome)
    return seen(
        Grade.PROOF if how and direct else Grade.FITS,
        "port-blocked" if how else "wrong-interface",
        "port-back-blocked" if how else "no-way-back",
        node=reach.node,
        hosts=hosts,
        port=str(reach.port),
        how=how or first.outcome,
    )
