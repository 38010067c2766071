import json
import os
import shutil
from pathlib import Path

import pytest

import node

ROOTFS = Path("/run/busybox")


@pytest.fixture(scope="session", autouse=True)
def engines():
    """Both engines, set up as docs/containers.md says, and a root folder that needs no registry."""
    # The engines are written in Go, whose threads spin for one another on emulated CPUs.
    os.environ.update(GOMAXPROCS="1", GOGC="off")
    if ROOTFS.exists():  # in a guest that was kept
        return
    node.systemctl("set-environment GOMAXPROCS=1")
    (ROOTFS / "bin").mkdir(parents=True)
    shutil.copy("/bin/busybox", ROOTFS / "bin")
    node.run("chroot", ROOTFS, "/bin/busybox", "--install", "-s", "/bin")
    wrapper = shutil.which("bindd-oci")
    for folder in ("/etc/docker", "/etc/containers"):
        Path(folder).mkdir(exist_ok=True)
    Path("/etc/docker/daemon.json").write_text(json.dumps({
        "runtimes": {"bindd": {"path": wrapper}},
        "bridge": "none", "iptables": False, "storage-driver": "vfs"}))
    Path("/etc/containers/containers.conf").write_text(
        f'[engine.runtimes]\nbindd = ["{wrapper}"]\n')
    Path("/etc/containers/storage.conf").write_text(
        '[storage]\ndriver = "vfs"\nrunroot = "/run/podman"\ngraphroot = "/var/lib/podman"\n')
    node.systemctl("start docker.service")
    node.run("sh", "-c", f"tar -C {ROOTFS} -c . | docker import - busybox")


@pytest.fixture(autouse=True)
def idle_node():
    yield
    node.clear_jobs()
    node.configure()
