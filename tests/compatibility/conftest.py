"""Each release in releases.txt, built from the repository's history."""

import shutil
import subprocess
from pathlib import Path

import pytest

pytest.register_assert_rewrite("support.harness")

from support.harness import BUILD, ROOT, Sandbox, require  # noqa: E402

LINES = (Path(__file__).parent / "releases.txt").read_text().splitlines()
RELEASES = [line for line in LINES if not line.startswith("#")]


def build_release(commit):
    """Gives its source, with its programs in `build` and its own agent also in `released`."""
    source = BUILD / "releases" / commit
    if (source / "released").exists():
        return source
    archive = subprocess.run(["git", "-C", ROOT, "archive", commit], capture_output=True)
    require(archive.returncode == 0, f"needs the repository's history back to {commit}")
    shutil.rmtree(source, ignore_errors=True)
    source.mkdir(parents=True)
    subprocess.run(["tar", "-xC", source], input=archive.stdout, check=True)
    subprocess.run(["meson", "setup", "build", "-Dtests=disabled", "-Doptimization=0"],
                   cwd=source, check=True)
    subprocess.run(["ninja", "-C", "build", "-j2"], cwd=source, check=True)
    (source / "released").mkdir()
    shutil.copy(source / "build/bindd", source / "released")
    return source


def pytest_generate_tests(metafunc):
    """A test runs against each release, or against each from the commit in its `since` mark on."""
    since = metafunc.definition.get_closest_marker("since")
    first = RELEASES.index(since.args[0]) if since else 0
    metafunc.parametrize("release", RELEASES[first:], indirect=True)


@pytest.fixture
def release(request):
    return build_release(request.param)


@pytest.fixture
def sandbox():
    with Sandbox() as sandbox:
        yield sandbox
