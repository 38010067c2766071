"""A node's life with the Debian packages, which scripts/package leaves in the build."""

import shutil
import subprocess
from pathlib import Path

from node import CONFIG, agent_pid, job, run, status, systemctl
from support.harness import BUILD, wait_until


def package(name):
    packages = list((BUILD / "packages").glob(f"{name}_*.deb"))
    assert len(packages) == 1, "run scripts/package first"
    return packages[0]


def install(name):
    run("dpkg", "--install", package(name))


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
    """In a root of its own, with empty packages for Slurm's."""
    dpkg = ["dpkg", f"--root={tmp_path}/root", "--install"]
    (tmp_path / "root/var/lib/dpkg").mkdir(parents=True)
    (tmp_path / "slurm/DEBIAN").mkdir(parents=True)

    def install_slurm(version):
        (tmp_path / "slurm/DEBIAN/control").write_text(
            f"Package: slurm-wlm-basic-plugins\nVersion: {version}\nArchitecture: all\n"
            "Maintainer: none\nDescription: nothing\n")
        run("dpkg-deb", "--build", tmp_path / "slurm")
        return subprocess.run([*dpkg, tmp_path / "slurm.deb"], capture_output=True, text=True)

    year, month = run("dpkg-query", "--show", "slurmd").split()[1].split(".")[:2]
    depends = run("dpkg-deb", "--field", package("bindd-slurm"), "Depends")
    assert f"slurm-wlm-basic-plugins (>= {year}.{month})" in depends
    run(*dpkg, "--force-depends", package("bindd-slurm"))
    assert install_slurm(f"{year}.{month}.99").returncode == 0
    refused = install_slurm(f"{int(year) + 1}.05.0")
    assert refused.returncode != 0 and "breaks slurm-wlm-basic-plugins" in refused.stderr
