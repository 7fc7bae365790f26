import os

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.register_profile(
    "fuzz", database=None, deadline=None, max_examples=5000, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

os.environ.update(LANGSMITH_TRACING="false", LANGCHAIN_TRACING_V2="false", DSH_TELEMETRY_DISABLED="1")
os.environ["NO_PROXY"] = os.environ["no_proxy"] = "127.0.0.1,localhost,::1"


@pytest.fixture(autouse=True)
def journal_path(tmp_path_factory, monkeypatch):
    """Keep each test's trips out of the user's own journal."""
    path = tmp_path_factory.mktemp("journal") / "trips.jsonl"
    monkeypatch.setenv("LOOP_GUARD_JOURNAL", str(path))
    return path


@pytest.fixture
def dsh(tmp_path, monkeypatch):
    from dsh_support import Dsh

    runner = Dsh(tmp_path)
    monkeypatch.setenv("DSH_HOME", str(runner.home))
    return runner
