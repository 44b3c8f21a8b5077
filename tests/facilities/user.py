"""An ordinary user for tests that run as root, whom some limits do not bind."""

import contextlib
import os
from pathlib import Path

# One that nothing else runs as, so that the limit on processes counts only the test's.
UID = os.getuid() or 64123


def as_ordinary_user():
    """The words to put before a command. It may still use root's files, such as this checkout."""
    if os.getuid():
        return []
    ids = [f"--reuid={UID}", f"--regid={UID}", "--clear-groups"]
    files = ["--inh-caps=+dac_override", "--ambient-caps=+dac_override"]
    # Without the secure bit, access(2) leaves the capability out.
    return ["setpriv", *ids, *files, "--securebits=+no_setuid_fixup"]


def tasks_of_the_user():
    count = 0
    for task in Path("/proc").glob("[0-9]*/task/*"):
        with contextlib.suppress(OSError):
            count += task.stat().st_uid == UID
    return count
