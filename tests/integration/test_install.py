"""An installed copy works wherever it is put, and leaves the site's files alone."""

import os
import subprocess
import sys

import pytest

from support.harness import BUILD, ROOT, cpu_set


def call(*command):
    subprocess.run(command, check=True, timeout=3600)


def check_runs_a_job(sandbox, tree):
    [bindctl] = tree.glob("**/bin/bindctl")
    sandbox.programs = bindctl.parent
    shown = sandbox.ctl("run", "-user", "-bunit", "T", "--", "sh", "-c",
                        "echo $BINDD_CPUS; grep Cpus_allowed_list /proc/self/status").stdout.split()
    assert shown[0] == shown[2] and len(cpu_set(shown[0])) == 1
    [agent] = sandbox.user_agents().values()
    assert os.readlink(f"/proc/{agent}/exe").startswith(str(tree))
    [marker] = tree.glob("**/*-packages/bindd/py.typed")
    program = "import bindd\nwith bindd.bind(bunit='T', user=True) as held: print(*held.cpus)"
    bound = sandbox.run([sys.executable, "-c", program], env={"PYTHONPATH": marker.parents[1]})
    assert bound.stdout.strip() == shown[0]
    assert sandbox.json("place", "-topology", "ScCC")["cpus"] == "1"


def test_destdir_holds_a_working_copy_and_keeps_the_sites_configuration(sandbox):
    stage = sandbox.directory / "stage"
    configs = [stage / etc / "bindd/bindd.json" for etc in ("etc", "usr/local/etc")]
    for config in configs:
        config.parent.mkdir(parents=True)
        config.write_text("the site's own")
    call("meson", "install", "-C", BUILD, "--no-rebuild", "--destdir", stage)
    assert [config.read_text() for config in configs] == ["the site's own"] * 2
    check_runs_a_job(sandbox, stage)


@pytest.mark.full
@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="not a git checkout")
def test_a_clone_installed_to_a_prefix_runs_a_job(sandbox):
    clone, prefix = sandbox.directory / "clone", sandbox.directory / "prefix"
    call("git", "clone", "--quiet", ROOT.as_uri(), clone)
    call("meson", "setup", clone / "build", clone, f"--prefix={prefix}", "-Dtests=disabled",
         "-Doptimization=0")
    call("meson", "install", "-C", clone / "build")
    call("rm", "-rf", clone)
    unit = (prefix / "lib/systemd/system/bindd.service").read_text()
    assert f"ExecStart={prefix}/sbin/bindd\n" in unit
    check_runs_a_job(sandbox, prefix)
