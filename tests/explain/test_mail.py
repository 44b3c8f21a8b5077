"""What programs print is kept, and of what people write, what they state."""

import io

import pytest

from mpidoctor import explain_text
from mpidoctor.knowledge.loader import load_knowledge
from mpidoctor.logs.paste import pages
from mpidoctor.logs.reader import LogReader
from tests.support import causes

MAIL = "Hi all,\n\n{}\n\nThanks,\nA user\n"
VBUF = """[n2:mpi_rank_1][allocate_vbufs] vbuf.c:788: VBUF CUDA region allocation failed.
: Invalid argument (22)

configure: --prefix=/opt/mvapich2-x/gnu4.8.5/mofed4.5/basic

"""


def stated(text):
    reader = LogReader(load_knowledge())
    reader.read_stream("mail", io.BytesIO(text.encode()))
    facts = {name: value for hit in reader.evidence.hits for name, value in hit.facts.items()}
    return {**facts, **reader.evidence.settings}


@pytest.mark.parametrize(
    "line",
    [
        "We were unable to open the mesh: Too many open files",
        "I could not open the mesh: Too many open files",
        "Do you have enough descriptors? open failed: Too many open files",
        "Maybe the limit is low, open failed: Too many open files",
        "open failed: Too many open files. Do you have a low limit?",
        "accept failed: Too many open files, perhaps someone leaks them",
    ],
)
def test_a_program_may_ask_guess_and_say_we(line):
    assert causes(explain_text(f"{line}\n")) == ["open-files-limit"]
    for output in (f"[3] {line}", f"```\n{line}\n```", f"ERROR: {line}"):
        assert causes(explain_text(MAIL.format(output))) == ["open-files-limit"]


def test_a_mail_counts_for_what_it_states_and_not_for_what_it_guesses():
    seen = MAIL.format("On two nodes I get accept failed: Too many open files.")
    assert causes(explain_text(seen)) == ["open-files-limit"]
    assert causes(explain_text(MAIL.format("Maybe it is Too many open files again."))) == []


@pytest.mark.parametrize(
    "line",
    [
        "ERROR: size 10 > limit 5",
        "requested size > available memory",
        "bounds: nx 10 > max 5, ny 12 > max 5, nz 14 > max 5",
        "Assertion `count > used && used > floor && floor > base' failed",
        "mpirun -n 2 ./app > out.log",
        '"mesh" failed to open "a.h5"',
        'request {"size": "4 GB"} failed for "pool": Cannot allocate memory',
        r"cannot open C:\new\nodes",
    ],
)
def test_a_line_of_output_stays_whole(line):
    assert pages(line)[0].text == f"{line}\n"
    assert line in pages(MAIL.format(f"> {line}"))[0].text.splitlines()


def test_a_comparison_survives_in_a_flattened_mail():
    text = pages("A user wrote: > It stops with > size 10 > limit 5 > Any ideas?")[0].text
    assert text.splitlines()[1:] == ["It stops with", "size 10 > limit 5", "Any ideas?"]


@pytest.mark.parametrize("system", ["- CentOS 7.4\n- MOFED 4.2", "We run Mellanox OFED 4.2 there."])
def test_the_ofed_that_a_mail_names_decides_a_mismatch(system):
    assert explain_text(MAIL.format(VBUF)).findings[0].confidence == "possible"
    finding = explain_text(MAIL.format(VBUF + system)).findings[0]
    assert (finding.cause, finding.confidence) == ("driver-mismatch", "likely")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("We use Open MPI 4.1.2 with UCX 1.16.", {"openmpi": "4.1.2", "ucx": "1.16"}),
        ("It was built for MLNX_OFED 4.5.", {"mofed_built": "4.5"}),
        ("Our memlock limit is 64 kB.", {"shell_memlock": "65536"}),
        ("- vm.max_map_count: 65530", {"max_map_count": "65530"}),
        ("- UCX_TLS=rc,sm", {"UCX_TLS": "rc,sm"}),
        ("We always set FI_PROVIDER=psm3.", {"FI_PROVIDER": "psm3"}),
        ("If I set FI_PROVIDER=tcp it works.", {}),
        ("Please upgrade to UCX 1.17.", {}),
        ("It works with Open MPI 4.0.5.", {}),
        ("For Open MPI 4.0 and later, ports are not used by default.", {}),
        ("Perhaps you have MOFED 4.2.", {}),
    ],
)
def test_versions_limits_and_settings_in_passing(text, expected):
    assert stated(MAIL.format(text)) == expected
