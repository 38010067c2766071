"""Services, containers and Python programs hold GPUs too."""

import shutil
from pathlib import Path

from cards import ALICE, CARDS, LOGIN, Shell, job, nodes_of
from node import configure, ctl, status, systemctl
from support.harness import PATIENCE


def test_a_service_starts_without_the_variables_of_its_last_start():
    unit, variables = Path("/run/systemd/system/infer.service"), Path("/run/infer.env")
    unit.write_text(f"[Service]\nUser=bob\nEnvironmentFile=-{variables}\nExecStart=sleep 1000\n"
                    f"ExecStartPre=-+bindctl unit -bunit T -bgpus 1 -env_file {variables} "
                    f"-deadline {PATIENCE}\n")
    ctl("acquire -job first -bgpus 1 -bunit T")
    try:
        for _ in range(2):
            systemctl("restart infer.service")
            assert status(job="infer.service")["gpus"] == ["gpu:1"]
            assert "ROCR_VISIBLE_DEVICES='0'" in variables.read_text()
        systemctl("stop infer.service")
        ctl("acquire -job rest -bgpus 2 -bunit T")
        systemctl("start infer.service")
        assert not variables.exists()
    finally:
        systemctl("stop infer.service")
        unit.unlink()


def container_with_every_gpu(storage, annotation):
    root = Path("/run/bare-root")
    root.mkdir(exist_ok=True)
    shutil.copy("/bin/busybox", root)
    return Shell(
        "env", "GOMAXPROCS=1", "GOGC=off", "podman", "--storage-driver=vfs", f"--root={storage}",
        "--runroot=/run/bare-podman", f"--runtime={shutil.which('bindd-oci')}", "run", "--rm", "-i",
        "--network=none", "--user=1002", "--device=/dev/dri", f"--annotation={annotation}",
        "--rootfs", root, "/busybox")


def test_a_container_without_gpus_gets_a_free_and_a_reserved_gpu_but_no_held_one(tmp_path):
    configure(reserved_gpus=CARDS[2].name)
    ctl("acquire -job first -bgpus 1 -bunit T")
    container = container_with_every_gpu(tmp_path, "io.bindd.request=cores=1")
    assert container.says("echo /dev/dri/*").split() == sorted(nodes_of(1) + nodes_of(2))
    container.popen.stdin.write(b"exit\n")
    assert container.popen.wait() == 0


def test_a_container_that_joins_a_job_opens_that_jobs_gpu_behind_the_fence(tmp_path):
    configure(allow_users=True, gpu_fence=True)
    ctl("acquire -job first -bgpus 1 -bunit T")
    job("-job train -bgpus 1 -cores 1")
    container = container_with_every_gpu(tmp_path, "io.bindd.job=train")
    assert container.says("echo /dev/dri/*").split() == nodes_of(1)
    assert container.says(f"(true <>{nodes_of(1)[1]} && echo opened) 2>&1") == "opened"
    assert Shell(*LOGIN, *ALICE).opens() == []
    container.popen.stdin.write(b"exit\n")
    assert container.popen.wait() == 0


def test_a_python_program_that_was_alone_in_its_scope_keeps_no_denial_after_a_block():
    program = """if True:
        import bindd, os, time
        scope = "/sys/fs/cgroup" + open("/proc/self/cgroup").read().strip()[3:]
        with bindd.bind(gpus=1, bunit="T"):
            while os.path.exists(scope):
                time.sleep(0.05)
        os.execvp("sh", ["sh"])"""
    assert Shell(*LOGIN, *ALICE, "python3", "-c", program).opens() == [0, 1, 2]
