"""Error lines in wordings that no signature knows."""

import pytest
from msgspec.structs import replace

import mpidoctor
from mpidoctor.knowledge.events import Event, EventTable
from mpidoctor.knowledge.loader import load_knowledge
from mpidoctor.logs.sizes import stated_size
from tests.support import causes


@pytest.fixture
def by_words(monkeypatch):
    knowledge = replace(load_knowledge(), signatures={})
    monkeypatch.setattr("mpidoctor.api.load_knowledge", lambda: knowledge)
    return mpidoctor.explain_text


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("ERROR on proc 3: Failed to allocate 48526840000 bytes for array f", "out-of-memory"),
        ("ERROR on proc 3: Failed to allocate -1485268400 bytes for array f", "oversized-request"),
        ("grid: unable to reserve 7.3 TiB of memory", "oversized-request"),
        ("halo: could not allocate 2 GB of device memory", "gpu-out-of-memory"),
        ("acme: could not start the polling thread", "process-limit"),
        ("acme_net: registering the send buffer failed: Bad address", "gpu-registration"),
        ("acme: cannot connect to peer 172.17.0.1:40213", "wrong-interface"),
        ("acme: cannot connect to peer 10.1.0.7:40213: No route to host", "port-blocked"),
        ("acme: cannot connect to peer 127.0.1.1:40213", "host-unresolved"),
        ("acme: pool ucp_am_bufs: mpool failed to grow", "message-flood"),
        ("io: locking the file failed: Function not implemented", "file-locking"),
        (
            "acme: the segment in shared memory could not be created: File exists",
            "shm-name-collision",
        ),
        ("pmix_acme: init failed: Too many open files", "open-files-limit"),
        ("pmix_acme: init failed: Cannot allocate memory", "address-space-limit"),
        ("acme: Unable to create the completion queue, err=-12", "memlock-limit"),
        ("Failed to create the\nsession directory for this job", "session-folder"),
    ],
)
def test_the_words_give_the_cause(by_words, line, cause):
    assert cause in causes(by_words(line))[: 2 if "Cannot allocate" in line else 1]


@pytest.mark.parametrize(
    "line",
    [
        "time step continuity errors : sum local = 1.2e-09, memory 12 MB",
        "Tests: 40 passed, 0 failed, shared memory on",
        "WARNING: could not allocate huge pages, falling back to small ones",
        "If the shared memory segment cannot be created, the job will be slow.",
        "ERROR: could not connect to the licence server on port 27000",
        "[gpu-07:4021] ERROR: the solver failed in /home/ann/shm/run",
        "ERROR: invalid keyword 'thread' in the input",
        "-- Performing Test HAVE_MAP_HUGETLB - Failed",
        '  fprintf(stderr, "ibv_reg_mr failed");',
        "Error: array u is already allocated",
    ],
)
def test_lines_that_only_sound_alike_give_no_finding(by_words, line):
    assert causes(by_words(line)) == []


def test_words_alone_are_never_likely(by_words):
    (alone, *_) = by_words("acme: could not resolve the host name").findings
    (borne_out, *_) = by_words("acme: could not resolve host: Name or service not known").findings
    assert (alone.cause, alone.confidence) == ("host-unresolved", "possible")
    assert (borne_out.cause, borne_out.confidence) == ("host-unresolved", "likely")


@pytest.mark.parametrize(
    ("event", "call"),
    [
        (Event(operations=("create",), objects=("queue-pair",), errno="ENOMEM"), "create-qp"),
        (Event(objects=("queue-pair",), errno="ENOMEM"), "about-queue-pair"),
        (Event(operations=("allocate",), troubles=("failure",)), "any-allocation"),
        (Event(operations=("create",), objects=("queue-pair",), errno="EMFILE"), "any"),
        (Event(errno="ENOMEM"), "any"),
    ],
)
def test_the_table_backs_off(event, call):
    assert EventTable(load_knowledge()).look_up(event).call == call


@pytest.mark.parametrize(
    ("message", "size"),
    [
        ("mmap(size=151552) failed", 151552),
        ("malloc(0x1000) failed", 4096),
        ("cannot get 1,048,576 bytes", 1 << 20),
        ("8 GiB total, 1 GiB free; tried to allocate 1.5 GiB", 3 << 29),
        ("Failed to allocate -8 bytes", 2**64 - 8),
        ("rank 12 failed at step 4000", None),
    ],
)
def test_the_size_is_that_of_the_request(message, size):
    assert stated_size(message) == size


def test_a_refusal_beats_the_wrapper_that_repeats_it():
    wrapper = "srun: error: cannot find mpi plugin for mpi/pmix\n"
    assert causes(mpidoctor.explain_text(wrapper))[0] == "pmi-mismatch"
    both = mpidoctor.explain_text("[n1:7] acme: could not start the polling thread\n" + wrapper)
    assert causes(both)[0] == "process-limit"
    assert {finding.confidence for finding in both.findings} == {"possible"}


def test_the_innermost_frame_of_an_error_stack_leads(by_words):
    stack = (
        "MPID_Acme_init(90)....: ibv_open_device failed\n"
        "MPID_Acme_attach(31)..: shmget failed: No space left on device\n"
    )
    assert causes(by_words(stack))[0] == "sysv-shm-limit"


def test_a_cure_that_a_failure_names_counts_for_its_cause():
    failure, advice = "acme: fatal error in setup\n", "acme: you need to raise ulimit -n\n"
    assert causes(mpidoctor.explain_text(failure + advice)) == ["open-files-limit"]
    assert causes(mpidoctor.explain_text(advice)) == []


def test_a_long_line_is_shown_from_the_start_of_a_word():
    words = " ".join(f"word{number}" for number in range(1000, 1030))
    for gap in range(9):
        line = f"{words} {'x' * gap} ibv_reg_mr failed: Cannot allocate memory"
        assert mpidoctor.explain_text(line + "\n").first_error.text.startswith("word1")
