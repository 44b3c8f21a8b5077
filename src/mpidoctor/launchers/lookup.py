"""Find a rank's program as its launcher would, which sees only our shell in the program's place."""

from __future__ import annotations

import os
import shlex
import shutil

EXEC = 'exec "$@"'
# It leaves the path in mpidoctor_file, or nothing. No process is forked, so no limit can stop it.
_SEARCH = (
    "mpidoctor_file=; set -f; IFS=:; for mpidoctor_in in {folders}; do "
    '[ -f "$mpidoctor_in/$1" ] && [ -x "$mpidoctor_in/$1" ] && '
    "mpidoctor_file=$mpidoctor_in/$1 && break; done; unset IFS; "
)
# Only bash can start a file under another name.
_EXEC_FOUND_AS_TYPED = (
    'mpidoctor_name=$1; shift; [ -x /bin/bash ] || exec "$mpidoctor_file" "$@"; '
    """exec /bin/bash -p -c 'exec -a "$0" "$@"' "$mpidoctor_name" "$mpidoctor_file" "$@"; """
)
EXEC_FOUND = 'shift; exec "$mpidoctor_file" "$@"; '


def search_code(folders: str, then: str = _EXEC_FOUND_AS_TYPED) -> str:
    """Shell code that looks for "$1" in `folders` (shell text), and starts what it finds."""
    return f'{_SEARCH.format(folders=folders)}if [ -n "$mpidoctor_file" ]; then {then}fi; '


def quoted_folders(path: str) -> str:
    return shlex.join(filter(None, path.split(":")))


def is_found(name: str, working_folder: str, folders: list[str]) -> bool:
    """Whether this machine has the program. Relative names start from the working folder."""
    if "/" in name:
        return bool(shutil.which(os.path.join(working_folder, name)))
    path = ":".join(os.path.join(working_folder, each) for each in folders)
    return bool(shutil.which(name, path=path))
