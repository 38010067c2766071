import pytest

import cluster
from node import CONFIG, configure

MODES = {
    "slurm-chooses": {"chooser": "slurm"},
    "agent-chooses": {"chooser": "agent"},
    "no-plugin": {"chooser": "agent", "plugin": False},
    "task-affinity": {"chooser": "agent", "task_plugin": "task/affinity"},
}
SETTINGS = {"adapters": {"max_requeues": 1, "timeout": 60}}


def pytest_configure(config):
    config.addinivalue_line("markers", "modes(*names): the set-ups of Slurm that a test runs in")


def pytest_generate_tests(metafunc):
    if marker := metafunc.definition.get_closest_marker("modes"):
        metafunc.parametrize("mode", marker.args)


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
    if running.get("mode") != mode:
        cluster.start(**MODES[mode])
        running["mode"] = mode
    yield
    cluster.drain_queue()


@pytest.fixture
def gate(request):
    lock = cluster.Gate(cluster.HOME / f"gate-{id(request)}")
    yield lock
    lock.open()
