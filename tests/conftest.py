import os
import signal
import tempfile

from hypothesis import HealthCheck, settings

pytest_plugins = ["tests.reproduced"]

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_configure(config):
    config.addinivalue_line("markers", "long: left to `make lab-long`, to keep CI under an hour")
    cache = tempfile.TemporaryDirectory(prefix="mpidoctor-cache-")
    config.add_cleanup(cache.cleanup)
    os.environ["XDG_CACHE_HOME"] = cache.name
    os.environ.pop("MPIDOCTOR_KNOWLEDGE", None)
    # Under nohup or & these are ignored, and a test's job would wait for them for ever.
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, signal.SIG_DFL)
