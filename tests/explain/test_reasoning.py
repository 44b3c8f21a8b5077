import pytest

from mpidoctor import MpidoctorError, explain_text
from tests.support import causes, note_ids, ruled_out

PAGE_TABLE = """rcache.c:255 UCX ERROR mmap(size=151552) failed: Cannot allocate memory
pgtable.c:75 Fatal: Failed to allocate page table directory
"""
MMAP_CAUSES = {"map-count-limit", "address-space-limit", "overcommit-limit"}
VBUF = """[n1:mpi_rank_0][allocate_vbufs] gen2/vbuf.c:689: VBUF CUDA region allocation failed.
: {}
"""
REGISTRATION = (
    "ib_md.c:308 UCX ERROR ibv_reg_mr(address=0x1000, length=4096, access=0xf) failed: {}\n"
)
NO_ROOM = REGISTRATION.format("Cannot allocate memory")
RETRIES = "error polling LP CQ with status RETRY EXCEEDED ERROR status number 12 for wr_id 1\n"
KILLED = "mpirun noticed that process rank 1 with PID 7 on node n2 exited on signal 9 (Killed).\n"
TIME_LIMIT = (
    "slurmstepd: error: *** JOB 7 ON n1 CANCELLED AT 2026-01-01T00:00:00 DUE TO TIME LIMIT ***\n"
)
GROWTH = """#0 0x00002b9e5303e160 in malloc () from /lib64/libc.so.6
#1 0x00002b9e651f358a in ucs_rcache_create_region (length=131072) at sys/rcache.c:500
"""


def first(diagnosis):
    return diagnosis.findings[0].cause, diagnosis.findings[0].confidence


def commands(diagnosis):
    return "\n".join(remedy.command or "" for remedy in diagnosis.findings[0].remedies)


def test_a_small_mmap_offers_three_causes_and_claims_none():
    diagnosis = explain_text(PAGE_TABLE)
    assert set(causes(diagnosis)) == MMAP_CAUSES
    assert {finding.confidence for finding in diagnosis.findings} == {"possible"}
    assert all(finding.next_checks for finding in diagnosis.findings)
    assert {"memlock-limit", "shm-space"} <= set(ruled_out(diagnosis))
    assert diagnosis.stack == {"ucx": "1.16"}


def test_the_errno_decides_what_a_vbuf_failure_means():
    invalid = explain_text(VBUF.format("Invalid argument (22)"))
    assert first(invalid) == ("driver-mismatch", "possible")
    assert {"memlock-limit", "gpu-registration"} <= set(ruled_out(invalid))
    assert "CUDA" in invalid.findings[0].summary
    assert causes(explain_text(VBUF.format("Cannot allocate memory (12)")))[0] == "memlock-limit"


def test_a_build_for_a_newer_ofed_settles_it():
    system = "$ ls /opt/mvapich2-x/mofed5.4/lib\n$ ofed_info -s\nMLNX_OFED_LINUX-4.9-2.2.4.0:\n"
    diagnosis = explain_text(VBUF.format("Invalid argument (22)") + system)
    assert first(diagnosis) == ("driver-mismatch", "likely")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("mynet: could not do ibv_create_cq, errno=12", "memlock-limit"),
        ("E0102 solver: shmget for halo gave error: No space left on device", "sysv-shm-limit"),
        ("transport died: process_vm_writev() returned -1 (EPERM)", "cma-denied"),
        ("oops, ibv_modify_qp failed (errno 1)", "privileged-qkey"),
        ("accept: Too many open files", "open-files-limit"),
        ("ibv_query_rt_values_ex failed: Protocol not supported", "driver-mismatch"),
    ],
)
def test_an_unknown_wording_is_read_from_its_call_and_errno(line, cause):
    assert first(explain_text(line + "\n")) == (cause, "likely")


def test_einval_is_never_memlock_even_with_a_low_limit():
    diagnosis = explain_text(REGISTRATION.format("Invalid argument"), facts={"memlock": "64K"})
    assert "memlock-limit" in ruled_out(diagnosis)
    assert "memlock-limit" not in causes(diagnosis)


def test_only_a_limit_read_inside_the_job_rules_memlock_out():
    limit = "max locked memory (kbytes, -l) unlimited\n"
    assert "memlock-limit" in causes(explain_text(f"$ ulimit -a\n{limit}{NO_ROOM}"))
    in_job = explain_text(f"$ srun sh -c 'ulimit -a'\n{limit}{NO_ROOM}")
    assert "memlock-limit" in ruled_out(in_job)


def test_the_limit_in_the_error_beats_the_login_shell():
    hint = "Cannot allocate memory : Please set max locked memory (ulimit -l) to 'unlimited' "
    log = "$ ulimit -l\nunlimited\n" + REGISTRATION.format(hint + "(current: 64 kbytes)")
    assert first(explain_text(log)) == ("memlock-limit", "likely")


def test_stated_facts_change_the_ranking():
    strict = explain_text(PAGE_TABLE, facts={"overcommit_memory": "2"})
    assert causes(strict)[0] == "overcommit-limit"
    assert "overcommit-limit" in ruled_out(explain_text(PAGE_TABLE + "vm.overcommit_memory = 0\n"))


def test_experiments_change_the_ranking():
    assert causes(explain_text(NO_ROOM))[0] == "memlock-limit"
    capped = explain_text(NO_ROOM, works_with=["UCX_RCACHE_MAX_REGIONS=1000"])
    assert causes(capped)[0] == "regcache-growth"
    raised = explain_text(NO_ROOM, fails_with=["ulimit -l unlimited"])
    assert causes(raised)[0] != "memlock-limit"
    assert "experiment-unknown" in note_ids(explain_text(NO_ROOM, works_with=["more coffee"]))


@pytest.mark.parametrize("facts", [{"ucks": "1"}, {"ucx": "new"}, {"memlock": "64"}])
def test_a_fact_that_cannot_be_used_is_refused(facts):
    with pytest.raises(MpidoctorError, match=next(iter(facts))):
        explain_text(NO_ROOM, facts=facts)


def test_a_fault_comes_before_its_cascade_wherever_it_stands():
    assert causes(explain_text(RETRIES))[0] == "fabric-timeout"
    diagnosis = explain_text(RETRIES + KILLED + PAGE_TABLE)
    assert set(causes(diagnosis)) == MMAP_CAUSES


def test_a_fatal_error_comes_before_a_warning():
    warning = "WARNING: It appears that your OpenFabrics subsystem is configured to only\nallow registering part of your physical memory.\n"  # noqa: E501
    assert causes(explain_text(warning))[0] == "mtt-limit"
    assert causes(explain_text(warning + "pipe: Too many open files\n"))[0] == "open-files-limit"


def test_a_time_limit_explains_the_kill():
    assert causes(explain_text(KILLED))[0] == "out-of-memory"
    diagnosis = explain_text(KILLED + TIME_LIMIT)
    assert (causes(diagnosis), note_ids(diagnosis)) == ([], ["time-limit"])


def test_repeats_fold_into_a_count_and_a_node_set():
    log = "".join(
        f"[n{1 + i % 40:02}:{i}] Read -1, expected 4096, errno = 1\n" for i in range(2000)
    )
    finding = explain_text(log).findings[0]
    assert (finding.cause, finding.count, finding.nodes) == ("cma-denied", 2000, "n[01-40]")


def test_nothing_recognised_shows_the_suspicious_lines():
    diagnosis = explain_text("step 1 error = 0.25\nFATAL: the mesh is inside out\nbye\n")
    (note,) = diagnosis.notes
    assert (note.id, [line.line for line in note.evidence]) == ("nothing-recognised", [2])


@pytest.mark.parametrize(
    ("version", "wanted", "unwanted"),
    [
        ("1.5", "UCX_IB_REG_METHODS", "MAX_REGIONS"),
        ("1.12", "UCX_IB_RCACHE_MAX_REGIONS", "UCX_RCACHE_MAX_REGIONS"),
        ("1.16", "UCX_RCACHE_MAX_REGIONS", "UCX_IB_RCACHE"),
    ],
)
def test_advice_fits_the_version(version, wanted, unwanted):
    advice = commands(explain_text(GROWTH, facts={"ucx": version}))
    assert wanted in advice
    assert unwanted not in advice


@pytest.mark.parametrize(
    ("command", "spelling"),
    [
        ("mpirun --mca pml ucx ./app", "mpirun -x UCX_RCACHE_MAX_REGIONS="),
        ("mpiexec -ppn 4 ./app", "mpiexec -genv UCX_RCACHE_MAX_REGIONS "),
        ("srun -n 4 ./app", "export UCX_RCACHE_MAX_REGIONS="),
    ],
)
def test_advice_is_spelled_for_the_launcher(command, spelling):
    assert spelling in commands(explain_text(f"$ {command}\n{GROWTH}", facts={"ucx": "1.16"}))


def test_advice_keeps_and_does_not_repeat_what_the_command_has():
    facts = {"openmpi": "4.0.1", "ucx": "1.5"}
    assert "^openib,uct" in commands(
        explain_text(f"mpirun -mca btl ^openib a\n{GROWTH}", facts=facts)
    )
    finding = explain_text(f"mpirun -mca btl ^uct,tcp a\n{GROWTH}", facts=facts).findings[0]
    assert not any("uct" in x for each in finding.remedies for x in each.settings.values())


@pytest.mark.parametrize(
    ("command", "word"),
    [
        ("mpirun --mca btl ^ucx ./app", "uct"),
        ("mpirun \u2014mca pml ob1 ./app", "long dash"),
        ("export UCX_IB_RCACHE_MAX_REGIONS=100", "1.16"),
    ],
)
def test_a_setting_that_does_nothing_is_noted(command, word):
    notes = explain_text(f"{command}\n{PAGE_TABLE}").notes
    assert any(note.id == "setting-ignored" and word in note.text for note in notes)


def test_a_guess_in_a_thread_is_not_evidence():
    assert causes(explain_text("Do you see Too many open files anywhere?\n")) == []
    assert causes(explain_text("I think that ibv_reg_mr failed: Cannot allocate memory.\n")) == []
