"""A node's life with the Debian packages, which scripts/package leaves in the build."""

import re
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


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def empty_package(folder, name, version):
    """It has only what the folder holds already."""
    write(folder / "DEBIAN/control", f"Package: {name}\nVersion: {version}\nArchitecture: all\n"
                                     "Maintainer: none\nDescription: nothing\n")
    run("dpkg-deb", "--build", folder)
    return f"{folder}.deb"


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


def test_the_controllers_plugins_have_a_package_and_a_licence_of_their_own():
    def plugins(name):
        return re.findall(r"(?m)/(\w+\.so)$", run("dpkg-deb", "--contents", package(name)))

    assert (plugins("bindd"), plugins("bindd-slurm")) == ([], ["spank_bindd.so"])
    assert sorted(plugins("bindd-slurm-select")) == ["job_submit_bindd.so", "select_cons_tres.so"]
    copyright_of = 'dpkg-deb --fsys-tarfile "$0" | tar -xO --wildcards "*/copyright"'
    assert "GPL-3" in run("sh", "-c", copyright_of, package("bindd-slurm-select"))
    install("bindd-slurm")
    install("bindd-slurm-select")
    [plugin] = Path("/usr/lib").glob("*/bindd/select_cons_tres.so")
    assert "/slurm-wlm/select_cons_tres.so" in run("ldd", plugin)
    run("dpkg", "--purge", "bindd-slurm-select")


def test_an_upgrade_stops_the_units_that_steered_and_leaves_none_failed(tmp_path):
    """From a package that has only the units of release 0.1, with sleep for its programs."""
    run("dpkg", "--purge", "bindd-slurm")
    units = {"bindd-slurm-publisher.service": "[Service]\nExecStart=sleep 1d\nRestart=always",
             "bindd-slurm-survey.service":
                 "[Service]\nExecStart=sleep 1d\nStateDirectory=bindd-slurm",
             "bindd-slurm-survey.timer": "[Timer]\nOnActiveSec=0"}
    for name, text in units.items():
        write(tmp_path / "old/usr/lib/systemd/system" / name,
              f"{text}\n[Install]\nWantedBy=multi-user.target\n")
    run("dpkg", "--install", empty_package(tmp_path / "old", "bindd-slurm", "0.1.0"))
    systemctl("daemon-reload")
    systemctl("enable --now bindd-slurm-publisher.service bindd-slurm-survey.timer")
    wait_until(Path("/var/lib/bindd-slurm").exists)

    install("bindd-slurm")
    assert not systemctl("list-units --no-legend --state=active,failed bindd-slurm-*")
    assert not list(Path("/etc/systemd/system").glob("*/bindd-slurm-*"))
    assert not Path("/var/lib/bindd-slurm").exists()


def test_the_slurm_plugin_holds_slurm_to_the_release_that_it_was_built_for(tmp_path):
    """In a root of its own, with empty packages for Slurm's."""
    dpkg = ["dpkg", f"--root={tmp_path}/root", "--force-script-chrootless", "--install"]
    (tmp_path / "root/var/lib/dpkg").mkdir(parents=True)

    def install_slurm(version):
        slurm = empty_package(tmp_path / "slurm", "slurm-wlm-basic-plugins", version)
        return subprocess.run([*dpkg, slurm], capture_output=True, text=True)

    year, month = run("dpkg-query", "--show", "slurmd").split()[1].split(".")[:2]
    depends = run("dpkg-deb", "--field", package("bindd-slurm"), "Depends")
    assert f"slurm-wlm-basic-plugins (>= {year}.{month})" in depends
    run(*dpkg, "--force-depends", package("bindd-slurm"), package("bindd-slurm-select"))
    assert install_slurm(f"{year}.{month}.99").returncode == 0
    refused = install_slurm(f"{int(year) + 1}.05.0")
    assert refused.returncode != 0 and "breaks slurm-wlm-basic-plugins" in refused.stderr
