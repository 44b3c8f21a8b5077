"""Records and logs as one archive. It is read in memory, so no member is ever written to disk."""

import gzip
import io
import tarfile
import zlib

import msgspec

from mpidoctor.errors import InputError
from mpidoctor.record.record import Record

FORMAT = 1
MAX_BYTES = 512 << 20
_MAX_MEMBERS = 100_000
_INDEX, _LOGS = "mpidoctor-bundle.json", "logs/"


class Bundle(msgspec.Struct, kw_only=True):
    format: int = FORMAT
    records: list[Record] = []
    # Whether logs were given beside the records' own output.
    has_output: bool = False
    # By name. In the archive each is a file of its own, for people to read.
    logs: dict[str, str] = {}


def is_bundle(path: str) -> bool:
    try:
        with gzip.open(path) as file:
            return file.read(len(_INDEX) + 1) == _INDEX.encode() + b"\0"
    except (OSError, EOFError, zlib.error):
        return False


def pack(bundle: Bundle) -> bytes:
    members = {_INDEX: msgspec.json.encode(msgspec.structs.replace(bundle, logs={}))}
    members.update({_LOGS + name: text.encode() for name, text in bundle.logs.items()})
    if sum(map(len, members.values())) > MAX_BYTES:
        raise InputError(f"the bundle would hold more than {MAX_BYTES >> 20} MiB; give it less")
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w:gz") as archive:
        for name, data in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return content.getvalue()


class _Capped(gzip.GzipFile):
    """Headers count too: an archive can hide gigabytes in one."""

    def read(self, size: "int | None" = -1) -> bytes:
        if self.tell() > MAX_BYTES:
            raise OverflowError
        return super().read(size)


def read_bundle(path: str) -> Bundle:
    members: dict[str, bytes] = {}
    try:
        with _Capped(path) as stream, tarfile.open(fileobj=stream, mode="r|") as archive:
            for count, member in enumerate(archive):
                if member.size > MAX_BYTES or count > _MAX_MEMBERS or member.issparse():
                    raise OverflowError
                if member.isfile() and (file := archive.extractfile(member)):
                    members[member.name] = file.read()
        index = members.get(_INDEX, b"")
        version = msgspec.json.decode(index, type=dict[str, msgspec.Raw]).get("format", b"0")
        if msgspec.json.decode(version, type=int) > FORMAT:
            raise InputError(f"{path}: this bundle needs a newer mpidoctor")
        bundle = msgspec.json.decode(index, type=Bundle)
    except OverflowError:
        raise InputError(f"{path}: the bundle unpacks to over {MAX_BYTES >> 20} MiB") from None
    except (OSError, EOFError, zlib.error, tarfile.TarError, ValueError, msgspec.MsgspecError) as e:
        raise InputError(f"{path}: the bundle is damaged: {e}") from None
    for name, data in members.items():
        if name.startswith(_LOGS):
            bundle.logs[name.removeprefix(_LOGS)] = data.decode(errors="replace")
    return bundle
