import os
import uuid
from pathlib import Path

import pytest

pytest.register_assert_rewrite("cluster")

import cluster  # noqa: E402
from node import CONFIG, configure  # noqa: E402
from support.harness import require  # noqa: E402

CONTAIN = {"PrologFlags": "Alloc,Contain"}
AGENT_CHOOSES = {**CONTAIN, "constrain_cores": "no", "TaskPlugin": "task/cgroup"}
SCRIPTS = "/usr/local/libexec/bindd"
RELEASED = Path(os.environ["BINDD_BUILD"], "releases/6746d21/build/plugins/slurm/spank_bindd.so")

# How each differs from the site's own slurm.conf.
MODES = {
    "before-bindd": {"plugstack": ""},
    "slurm-chooses": CONTAIN,
    "agent-chooses": AGENT_CHOOSES,
    "selected": {**CONTAIN, "selects": True},
    "no-plugin": {**AGENT_CHOOSES, "plugstack": "", "Prolog": f"{SCRIPTS}/slurm-prolog",
                  "TaskProlog": f"{SCRIPTS}/slurm-task-prolog",
                  "Epilog": f"{SCRIPTS}/slurm-epilog"},
    "task-affinity": {**CONTAIN, "constrain_cores": "no", "TaskPlugin": "task/affinity"},
    "task-cgroup": {**CONTAIN, "TaskPlugin": "task/cgroup"},
    "run-in-job": {**AGENT_CHOOSES, "PrologFlags": "RunInJob", "SlurmdParameters": "contain_spank"},
    "released-plugin": {**AGENT_CHOOSES, "plugstack": f"required {RELEASED}\n"},
}
SETTINGS = {"adapters": {"max_requeues": 1, "timeout": 60}}


def pytest_configure(config):
    config.addinivalue_line("markers", "modes(*names): the set-ups of Slurm that a test runs in")
    config.addinivalue_line("markers", "oldest: the short suite, for the oldest release of Slurm")


def pytest_generate_tests(metafunc):
    if marker := metafunc.definition.get_closest_marker("modes"):
        oldest = marker.kwargs.get("oldest", ())
        metafunc.parametrize("mode", [
            pytest.param(mode, marks=pytest.mark.oldest if mode in oldest else ())
            for mode in marker.args
            # The released plugin was built for that release.
            if mode != "released-plugin" or cluster.release() == (22, 5)])


def pytest_collection_modifyitems(items):
    """Slurm restarts once for each mode."""
    def position(item):
        mode = getattr(item, "callspec", None) and item.callspec.params.get("mode")
        return list(MODES).index(mode) if mode else len(MODES)

    items.sort(key=position)


@pytest.fixture(scope="session")
def running():
    """The mode that Slurm is up in."""
    return {}


@pytest.fixture(autouse=True)
def slurm(request, running):
    """After each test nothing may be held, and the node may not be drained."""
    if not request.node.get_closest_marker("modes"):
        yield
        return
    mode = request.getfixturevalue("mode")
    if not running or running["settings"] != CONFIG.read_text():
        configure(**SETTINGS)
        running["settings"] = CONFIG.read_text()
    if mode == "released-plugin":
        require(RELEASED.exists(), "tests/compatibility builds the released plugin")
    if running.get("mode") != mode:
        cluster.start(**MODES[mode])
        running["mode"] = mode
    yield
    cluster.drain_queue()


@pytest.fixture
def gate():
    lock = cluster.Gate(cluster.HOME / f"gate-{uuid.uuid4()}")
    yield lock
    lock.open()
