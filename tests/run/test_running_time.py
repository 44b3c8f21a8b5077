from types import SimpleNamespace

from mpidoctor.supervise import running_time


def test_pauses_are_left_out_and_an_unannounced_one_counts_a_second(monkeypatch):
    clock = SimpleNamespace(monotonic=lambda: now)
    monkeypatch.setattr(running_time, "time", clock)
    now = 0
    running = running_time.RunningTime()
    now += 0.25
    with running.paused():
        now += 100
    assert running.seconds() == 0.25
    now += 0.5
    running.skip()
    assert running.seconds() == 0.25
    now += 100
    assert running.seconds() == 1.25
