import pytest

import mpidoctor
from mpidoctor.knowledge.loader import load_knowledge
from mpidoctor.logs.verify import sample_problems
from tests.support import causes

RELEASED_CAUSES = """memlock-limit map-count-limit address-space-limit overcommit-limit
out-of-memory shm-space sysv-shm-limit shm-name-collision hugepage-shortage open-files-limit
process-limit mtt-limit adapter-limit queue-pair-memory regcache-growth regcache-stale heap-growth
handle-leak kernel-memory-growth message-flood gpu-registration gpu-support-missing bad-buffer
fork-unsafe privileged-qkey wrong-provider component-conflict driver-mismatch library-mismatch
pmi-mismatch device-unavailable fabric-timeout cma-denied stack-limit oversized-request
gpu-out-of-memory wrong-interface port-blocked mtu-mismatch wrong-gid host-unresolved remote-start
not-enough-slots cpu-binding launcher-usage program-not-found library-not-found session-folder
file-locking thread-support deadlock collective-mismatch stuck-rank slow-transport"""
SITE_ENTRY = """[[signature]]
id = "site-scratch"
literal = "prolog: ramdisk not cleared"
role = "fault"
meaning = "Our prolog left /dev/shm full."
causes = { shm-space = 0.9 }
sample = "prolog: ramdisk not cleared"
source = "our prolog"
"""


@pytest.fixture
def site_file(tmp_path, monkeypatch):
    monkeypatch.setenv("MPIDOCTOR_KNOWLEDGE", str(tmp_path))
    return tmp_path / "site.toml"


def test_every_signature_matches_its_samples():
    assert list(sample_problems(load_knowledge())) == []


def test_released_causes_stay_and_each_can_be_found_and_cured():
    knowledge = load_knowledge()
    assert set(RELEASED_CAUSES.split()) <= set(knowledge.causes)
    outcomes = [outcome for call in knowledge.calls.values() for outcome in call.outcome]
    found = {
        cause for entry in (*knowledge.signatures.values(), *outcomes) for cause in entry.causes
    }
    # No message tells of it: only the ranks' stacks do.
    assert found == set(knowledge.causes) - {"dead-rank"}
    assert all(any(not each.when for each in cause.remedy) for cause in knowledge.causes.values())


def test_a_site_adds_a_failure_with_one_entry(site_file):
    assert causes(mpidoctor.explain_text("prolog: ramdisk not cleared\n")) == []
    site_file.write_text(SITE_ENTRY)
    assert causes(mpidoctor.explain_text("prolog: ramdisk not cleared\n")) == ["shm-space"]


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("shm-space", "shm-spice", "'site-scratch': unknown cause 'shm-spice'"),
        ("role =", "rôle =", "not valid TOML"),
        ("source =", "sauce =", "'site-scratch': .*sauce"),
        ("sample =", "pattern = '('\nsample =", "'site-scratch': bad pattern"),
        ("sample =", "when = ['ucx is new']\nsample =", "'site-scratch': cannot read"),
    ],
)
def test_a_bad_entry_is_named_with_its_file(site_file, old, new, complaint):
    site_file.write_text(SITE_ENTRY.replace(old, new), encoding="utf-8")
    with pytest.raises(mpidoctor.MpidoctorError, match=f"site.toml: .*{complaint}"):
        load_knowledge()


def test_a_sites_version_of_a_cause_keeps_what_the_code_relies_on(site_file):
    site_file.write_text(
        '[[cause]]\nid = "deadlock"\ntitle = "t"\nwhat = "w"\nsigns = "s"\nchecks = ["c"]\n'
        'source = "our wiki"\nremedy = [{ text = "Ask us.", who = "user", cost = "None." }]\n'
    )
    cause = load_knowledge().causes["deadlock"]
    assert (cause.title, cause.is_users_own) == ("t", True)
