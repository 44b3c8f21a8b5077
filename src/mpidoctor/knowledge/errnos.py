"""Linux error numbers as logs spell them. Fixed here, so that a verdict is the same anywhere."""

from __future__ import annotations

import re
from functools import lru_cache

# Number, then the wordings of glibc, musl and libfabric.
ERRNOS: dict[str, tuple[int, list[str]]] = {
    "EPERM": (1, ["Operation not permitted"]),
    "ENOENT": (2, ["No such file or directory"]),
    "ESRCH": (3, ["No such process"]),
    "EIO": (5, ["Input/output error"]),
    "ENXIO": (6, ["No such device or address"]),
    "ENOEXEC": (8, ["Exec format error"]),
    "EBADF": (9, ["Bad file descriptor"]),
    "EAGAIN": (11, ["Resource temporarily unavailable"]),
    "ENOMEM": (12, ["Cannot allocate memory", "Out of memory", "Not enough space"]),
    "EACCES": (13, ["Permission denied"]),
    "EFAULT": (14, ["Bad address"]),
    "EBUSY": (16, ["Device or resource busy"]),
    "EEXIST": (17, ["File exists"]),
    "ENODEV": (19, ["No such device"]),
    "ENOTDIR": (20, ["Not a directory"]),
    "EINVAL": (22, ["Invalid argument"]),
    "ENFILE": (23, ["Too many open files in system"]),
    "EMFILE": (24, ["Too many open files"]),
    "ENOTTY": (25, ["Inappropriate ioctl for device"]),
    "EFBIG": (27, ["File too large"]),
    "ENOSPC": (28, ["No space left on device"]),
    "EROFS": (30, ["Read-only file system"]),
    "EPIPE": (32, ["Broken pipe"]),
    "ENAMETOOLONG": (36, ["File name too long"]),
    "ENOLCK": (37, ["No locks available"]),
    "ENOSYS": (38, ["Function not implemented"]),
    "ENODATA": (61, ["No data available"]),
    "EOVERFLOW": (75, ["Value too large for defined data type"]),
    "EMSGSIZE": (90, ["Message too long"]),
    "EPROTONOSUPPORT": (93, ["Protocol not supported"]),
    "EOPNOTSUPP": (95, ["Operation not supported"]),
    "EADDRINUSE": (98, ["Address already in use"]),
    "EADDRNOTAVAIL": (99, ["Cannot assign requested address"]),
    "ENETDOWN": (100, ["Network is down"]),
    "ENETUNREACH": (101, ["Network is unreachable"]),
    "ECONNABORTED": (103, ["Software caused connection abort"]),
    "ECONNRESET": (104, ["Connection reset by peer"]),
    "ENOBUFS": (105, ["No buffer space available"]),
    "ETIMEDOUT": (110, ["Connection timed out"]),
    "ECONNREFUSED": (111, ["Connection refused"]),
    "EHOSTUNREACH": (113, ["No route to host"]),
    "EREMOTEIO": (121, ["Remote I/O error"]),
    "EDQUOT": (122, ["Disk quota exceeded"]),
    # The resolver's.
    "EAI_NONAME": (-2, ["Name or service not known", "No address associated with hostname"]),
    "EAI_AGAIN": (-3, ["Temporary failure in name resolution"]),
}

_NAME_OF = {
    spelling.lower(): name
    for name, (number, wordings) in ERRNOS.items()
    for spelling in (name, str(number), *wordings)
}
_WORDS = "|".join(
    spelling.replace(" ", r"\s+")
    for spelling in sorted(_NAME_OF, key=len, reverse=True)
    if " " in spelling
)
ERRNO_WORDS = re.compile(rf"(?<![A-Za-z])(?:(?i:{_WORDS})|(?:{'|'.join(ERRNOS)})(?![A-Za-z]))")
# A library's own code 23 or 24 must not pass for a lack of descriptors.
_AS_NUMBER = re.compile(
    r"(?:\berrno\W{0,4}|: (?-i:Error) (?=\d\d\b)"
    r"|\b(?:err|error|ret|rc|status|returned|with)\W{1,4}(?=-(?!1\b))"
    r"|\b(?:(?:err|rc|ret)\s*[=:]\s*|error=)(?!2[34])(?=\d\d\b)"
    r"|(?:\bfail(?:ed|ure)\W{1,3}|: )(?=-(?!1\b)))-?(\d{1,3})\b(?!\.\d)",
    re.IGNORECASE,
)


def errno_name(spelling: str) -> str | None:
    """The name of an errno given as a name, a number or a wording."""
    return _NAME_OF.get(spelling.strip().lstrip("-").lower()) or first_errno(spelling)[0]


# Several signatures often match one line.
@lru_cache(256)
def first_errno(text: str) -> tuple[str | None, int]:
    """The errno that a message gives, and where it ends. Words are trusted over numbers."""
    found = ERRNO_WORDS.search(text)
    if found:
        return _NAME_OF.get(" ".join(found.group().casefold().split())), found.end()
    found = _AS_NUMBER.search(text)
    if found:
        return _NAME_OF.get(found.group(1)), found.end()
    return None, 0
