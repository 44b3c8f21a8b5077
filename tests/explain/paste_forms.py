"""The ways in which a log reaches us. Each takes text and gives text or bytes."""

import bz2
import gzip
import html
import io
import json
import lzma
import sys
import tarfile
import textwrap
import zipfile

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd


def each_line(template):
    return lambda text: "".join(template.format(line) + "\n" for line in text.splitlines())


def wrapped(width, cut_words=False):
    def wrap(line):
        return textwrap.wrap(line, width, break_long_words=cut_words, break_on_hyphens=cut_words)

    return lambda text: "".join(
        f"{piece}\n" for line in text.splitlines() for piece in wrap(line) or [""]
    )


quoted = each_line("> {}")


def thread(text):
    return f"""From: user@example.org
Subject: Re: job dies at start

Have you checked ulimit -l? My guess is that ibv_reg_mr failed: Cannot allocate memory.
It could be the OOM killer, or maybe Too many open files as in last year's case.
Is /dev/shm full, with No space left on device?
Perhaps you need Open MPI 5.0.3 or UCX 1.17.0.

On Monday, the user wrote:
> Hello, my job stops with this:
>
{quoted(text)}>
> Any ideas? Thanks.
"""


def flattened(text):
    return " > ".join(text.splitlines())


def container_log(text):
    fields = {"stream": "stderr", "time": "2026-01-05 10:11:12"}
    return "".join(json.dumps({"log": f"{line}\n", **fields}) + "\n" for line in text.splitlines())


def tar_of(files, mode="w"):
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode=mode) as archive:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return content.getvalue()


def zip_of(files):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return content.getvalue()


TEXT_FORMS = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "colour": each_line("\x1b[1;31m{}\x1b[0m"),
    "srun-label": each_line(" 12: {}"),
    "hydra-label": each_line("[3] {}"),
    "openmpi-tag": each_line("[1,5]<stderr>:{}"),
    "timestamp": each_line("2026-01-05T10:11:12.123Z {}"),
    "quoted": quoted,
    "quoted-thrice": each_line(">> > {}"),
    "wrapped-72": wrapped(72),
    "wrapped-60": wrapped(60),
    "wrapped-cutting-words": wrapped(76, cut_words=True),
    "cut-at-80": lambda text: "".join(
        f"{line[start : start + 80]}\n"
        for line in text.splitlines()
        for start in range(0, len(line) or 1, 80)
    ),
    "wrapped-and-quoted": lambda text: quoted(wrapped(70)(text)),
    "quoted-and-wrapped": lambda text: wrapped(72)(quoted(text)),
    "labelled-and-wrapped": lambda text: wrapped(72)(each_line("[1,5]<stderr>:{}")(text)),
    "thread": thread,
    "flattened": flattened,
    "flattened-wrapped": lambda text: flattened(wrapped(72)(text)),
    "flattened-thread": lambda text: flattened(thread(text)),
    "fenced": lambda text: f"It fails:\n\n```console\n{text}\n```\n",
    "indented": each_line("    {}"),
    "html": lambda text: f"<pre>{html.escape(quoted(text))}</pre>",
    "json-string": lambda text: json.dumps({"code": 1, "stderr": f"start\n{text}"}) + "\n",
    "json-lines": container_log,
    "notebook": lambda text: json.dumps({"text": text.splitlines(keepends=True)}, indent=1),
    "python-bytes": lambda text: f"RuntimeError: the job said {text.encode()!r}\n",
}
BYTE_FORMS = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16-be-without-bom": lambda text: text.encode("utf-16-be"),
    "stray-bytes": lambda text: b"\0" * 300 + text.encode().replace(b"\n", b"\xff\n\0"),
    "gzip": lambda text: gzip.compress(text.encode()),
    "bzip2": lambda text: bz2.compress(text.encode()),
    "xz": lambda text: lzma.compress(text.encode()),
    "zstd": lambda text: zstd.compress(text.encode()),
    "tar-zstd": lambda text: zstd.compress(tar_of({"job/out": text.encode()})),
    "zip": lambda text: zip_of({"job/out": text.encode()}),
}
