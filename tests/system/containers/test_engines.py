"""Real Docker with runc, and real Podman with crun, through bindd-oci."""

import os
import signal
import subprocess
from pathlib import Path

import pytest

from node import ALL_CPUS, Process, call, configure, ctl, run, status, systemctl
from support.harness import cpu_set, wait_until

RUNTIMES = {"docker": "runc", "podman": "crun"}
IMAGES = {"docker": ["busybox"], "podman": ["--rootfs", "/run/busybox"]}
REPORT = "echo $(nproc) $(grep Cpus_allowed_list /proc/self/status | cut -f2) ${BINDD_CPUS:--}"


def command(engine, *options):
    return [engine, "run", "--runtime=bindd", "--network=none", "--rm", *options, *IMAGES[engine]]


def check_report(line, cpus):
    count, mask, variable = line.split()
    assert (int(count), cpu_set(mask), cpu_set(variable)) == (len(cpus), cpus, cpus)


class Container(Process):
    """Reports its CPUs, and lives until it is ended."""

    def __init__(self, engine, *options, prefix=(), user=None):
        super().__init__(*prefix, *command(engine, "-i", *options), "sh", "-c",
                         f"{REPORT}; read line", user=user, echoes=False)
        self.report = self.popen.stdout.readline().decode()
        self.cpus = cpu_set(self.report.split()[1])

    def finish(self):
        self.popen.stdin.write(b"\n")
        assert self.popen.wait() == 0


def jobs():
    return status()["jobs"]


def findings():
    return ctl("audit -ignore stranger,crowding -sample 0", code=None)["findings"]


def parent_of(pid):
    return int(Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()[1])


@pytest.mark.parametrize("engine", RUNTIMES)
def test_two_containers_get_their_grants_and_a_killed_engine_leaks_nothing(engine):
    configure(containers={"runtime": RUNTIMES[engine]})
    containers = [Container(engine, f"--annotation=io.bindd.request={request}")
                  for request in ("cores=1", "bunit=C,bamount=2")]
    small, large = jobs()
    for container, grant, size in zip(containers, (small, large), (2, 4)):
        assert (len(container.cpus), grant["enforcement"]) == (size, "cgroup")
        check_report(container.report, cpu_set(grant["cpus"]))
    assert not containers[0].cpus & containers[1].cpus

    refused = subprocess.run([*command(engine, "--annotation=io.bindd.request=cores=2"), "true"],
                             capture_output=True, text=True)
    assert refused.returncode != 0 and "bindd-oci: busy: " in refused.stderr

    # The job's id is the one that the engine shows.
    grown = cpu_set(call("Resize", job=small["job"], cores=2)["cpus"])
    run(engine, "update", "--cpu-shares=512", small["job"])
    check_report(run(engine, "exec", small["job"], "sh", "-c", REPORT), grown)
    assert len(grown) == 4 and findings() == []

    # A container outlives its engine, and holds its CPUs for just as long.
    [survivor], [victim] = small["pids"], large["pids"]
    os.kill(parent_of(victim), signal.SIGKILL)
    if engine == "docker":
        os.kill(int(systemctl("show --value -p MainPID docker.service")), signal.SIGKILL)
    for container in containers:
        container.popen.kill()

    def agrees():
        living = {grant["job"] for grant, pid in ((small, survivor), (large, victim))
                  if Path(f"/proc/{pid}/cwd").exists()}
        return {grant["job"] for grant in jobs()} == living

    wait_until(agrees)
    systemctl("start docker.service")
    run(engine, "rm", "--force", small["job"], large["job"], code=None)
    wait_until(lambda: cpu_set(status()["free"]) == ALL_CPUS)


@pytest.mark.parametrize("engine", RUNTIMES)
def test_a_container_cannot_outgrow_its_memory_into_swap(engine):
    configure(containers={"runtime": RUNTIMES[engine]})
    # With --memory, an engine allows as much swap again.
    limits = run(*command(engine, "--annotation=io.bindd.request=mem=64M", "--memory=256m"),
                 "cat", "/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory.swap.max")
    assert limits.split() == [str(64 << 20), "0"]
    wait_until(lambda: not jobs())


@pytest.mark.parametrize("engine", RUNTIMES)
def test_behind_the_fence_only_bound_containers_leave_the_reserved_cpus(engine):
    site = {"containers": {"runtime": RUNTIMES[engine], "bind_cpus": True}, "reserved_cpus": "0-1"}
    configure(**site)
    counted = Container(engine, "--cpus=2")
    configure(**site, fence=True)
    assert os.sched_getaffinity(jobs()[0]["pids"][0]) == counted.cpus
    queued = Container(engine, "--annotation=io.bindd.job=q",
                       prefix="bindctl run -wait -cores 1 -job q -deadline 120 --".split())
    unbound = Container(engine, "--cpus=1")
    for container, grant in zip((counted, queued), jobs(), strict=True):
        check_report(container.report, cpu_set(grant["cpus"]))
    assert (len(counted.cpus), unbound.report.split()) == (4, ["2", "0-1", "-"])
    assert findings() == []
    for container in (counted, queued, unbound):
        container.finish()
    wait_until(lambda: not jobs())


def test_a_container_that_podman_takes_out_of_a_run_is_an_escape_and_keeps_the_cpus():
    done = subprocess.run("bindctl run -cores 1 -job a -deadline 120 -- podman run --detach "
                          "--network=none --rootfs /run/busybox sleep inf".split(),
                          capture_output=True, text=True, check=True)
    assert "--annotation io.bindd.request=cores=1" in done.stderr
    assert [(finding["kind"], finding["job"]) for finding in findings()] == [("escape", "a")]
    run("podman", "rm", "--force", "--time=0", done.stdout.strip())
    wait_until(lambda: not jobs())
