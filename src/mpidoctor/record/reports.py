"""Know the files that `report` wrote, so that none is taken for a log or for a user's own file."""

import os

from mpidoctor.record.bundle import is_our_archive

ALIASES_ENDING = ".aliases.json"
# Near the end of the page and of the mail.
SIGNATURE = "Made by mpidoctor"
_END_BYTES = 200


def ends_as_report(content: bytes) -> bool:
    return SIGNATURE.encode() in content[-_END_BYTES:]


def is_report(path: str) -> bool:
    try:
        with open(path, "rb") as file:
            file.seek(max(0, os.path.getsize(path) - _END_BYTES))
            return ends_as_report(file.read(_END_BYTES)) or is_our_archive(path)
    except OSError:
        return False
