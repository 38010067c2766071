"""A node's life with the Debian packages, which scripts/package leaves in the build."""

import shutil
import subprocess
from pathlib import Path

from node import CONFIG, agent_pid, job, run, status, systemctl
from support.harness import BUILD, wait_until


def install(name):
    packages = list((BUILD / "packages").glob(f"{name}_*.deb"))
    assert len(packages) == 1, "run scripts/package first"
    run("dpkg", "--install", packages[0])


def test_a_job_stays_bound_through_reinstallation_and_removal():
    install("bindd")
    assert systemctl("is-enabled bindd.socket bindd.service").split() == ["enabled"] * 2
    systemctl("stop bindd.service")
    running = job("-job long -allowed 2-3")
    grant, first_agent = status(job="long"), agent_pid()
    assert grant["enforcement"] == "cgroup"
    settings = '{"reserved_cpus": "0"}'
    CONFIG.write_text(settings)

    install("bindd")
    assert status(job="long") == grant
    assert agent_pid() != first_agent
    assert status()["withheld"] == "0-1"

    run("dpkg", "--remove", "bindd")
    assert agent_pid() == 0 and not shutil.which("bindctl")
    assert running.answers() and running.reach() == {2, 3}

    install("bindd")
    assert CONFIG.read_text() == settings
    assert status(job="long") == grant
    running.end()
    wait_until(lambda: status()["free"] == "2-7")

    run("dpkg", "--purge", "bindd")
    assert not Path("/var/lib/bindd").exists()


def test_the_slurm_plugin_installs_alone_as_on_a_login_node():
    install("bindd-slurm")
    files = run("dpkg", "--listfiles", "bindd-slurm").splitlines()
    [plugin] = [file for file in files if file.endswith("/spank_bindd.so")]
    assert "not found" not in run("ldd", plugin)


def test_the_slurm_plugin_holds_slurm_to_the_release_that_it_was_built_for(tmp_path):
    def slurm_package(version):
        (tmp_path / "tree/DEBIAN").mkdir(parents=True, exist_ok=True)
        (tmp_path / "tree/DEBIAN/control").write_text(
            f"Package: slurm-wlm-basic-plugins\nVersion: {version}\nArchitecture: all\n"
            "Maintainer: none\nDescription: another version\n")
        run("dpkg-deb", "--build", tmp_path / "tree", tmp_path / "slurm.deb")
        return tmp_path / "slurm.deb"

    def upgrade_to(version):
        return subprocess.run(["dpkg", "--no-act", "--install", slurm_package(version)],
                              capture_output=True, text=True)

    install("bindd-slurm")
    year, month = run("dpkg-query", "--show", "slurmd").split()[1].split(".")[:2]
    assert f"slurm-wlm-basic-plugins (>= {year}.{month})" in run("dpkg", "--status", "bindd-slurm")
    assert upgrade_to(f"{year}.{month}.99").returncode == 0
    refused = upgrade_to(f"{int(year) + 1}.05.0")
    assert refused.returncode != 0 and "bindd-slurm breaks" in refused.stderr
