"""Seeded work and mishaps for a controller whose plugins run under AddressSanitizer.

BINDD_SOAK_STEPS and BINDD_SOAK_SEED make a longer or another run.
"""

import os
import random
import re
import subprocess
from dataclasses import replace
from pathlib import Path

from plugin_build import build_plugins
from slurm_cluster import ETC, WORK, Cluster, Setup, Shape, allocated_cpus, run
from small_cluster import is_whole_caches

SHAPE = Shape(nodes=4, sockets=2, caches=2, cores=4)
CONF = """\
PreemptType=preempt/partition_prio
PreemptMode=CANCEL
ReturnToService=2
GresTypes=disk
PartitionName=urgent Nodes=ALL PriorityTier=2
PartitionName=shared Nodes=n4 OverSubscribe=FORCE:2
"""
PLAIN = ["-c1", "-c2", "-c3", "-c4", "-c8", "-n5", "-N2 -n4 -c2", "-N1-3 -n9", "--exclusive",
         "-n4 --ntasks-per-socket=2", "-n4 -mblock:cyclic", "-c2 --gres=disk:1", "-c2 --mem=600",
         "-n20 -N1 --overcommit", "--array=1-3 -c2", "-c2 -wn2", "-n4 -mplane=2"]
REQUESTS = ["--bunit=X", "--bunit=S", "--bunit=X -n3", "--bunit=X -n5", "--bunit=X -N2 -n2",
            "--bunit=X --array=1-3", "--bunit=X --mem=600", "--bunit=X --gres=disk:1",
            "--bunit=X --exclusive", "--bunit=X -N1 -n2 --ntasks-per-socket=1", "--bunit=X -wn3",
            "--bunit=X --ntasks-per-node=2 -N2"]


def attempt(*command):
    """The job may have ended, or the node changed, since the command was chosen."""
    subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, cwd=WORK)


def running_jobs():
    records = run("scontrol", "--details", "--oneliner", "show", "job").splitlines()
    return [record for record in records if "JobState=RUNNING" in record]


def cores_of(record):
    return {(node, cpu) for node, cpus in allocated_cpus(record).items() for cpu in cpus}


class SanitizedCluster(Cluster):
    """Every command of Slurm loads the select plugin, so the controller has its own slurm.conf."""

    def __init__(self, plugins, setup):
        runtime = subprocess.check_output(["g++", "-print-file-name=libasan.so"], text=True).strip()
        # Slurm itself frees little when it ends.
        variables = {"LD_PRELOAD": runtime, "ASAN_OPTIONS": f"detect_leaks=0:log_path={WORK}/asan",
                     "SLURM_CONF": str(ETC / "controller.conf")}
        super().__init__(SHAPE, replace(setup, controller_environment=variables))
        self.plugins = plugins

    def configure(self):
        super().configure()
        conf = (ETC / "slurm.conf").read_text().replace("PluginDir=", f"PluginDir={self.plugins}:")
        (ETC / "controller.conf").write_text(conf)


class Soak:
    def __init__(self, cluster, seed):
        self.cluster = cluster
        self.random = random.Random(seed)
        self.ever_suspended = set()
        self.requests_checked = set()

    def some(self, state, most=1):
        jobs = sorted(run("squeue", "-h", f"-t{state}", "-o%A").split())
        return self.random.sample(jobs, min(most, len(jobs)))

    def submit(self):
        has_request = self.random.random() < 0.5
        partition = self.random.choices(["main", "urgent", "shared", "main,urgent"], [12, 2, 1, 1])
        kinds = REQUESTS if has_request else PLAIN
        # The first three kinds fit on the one node that is shared.
        options = self.random.choice(kinds[:3] if partition == ["shared"] else kinds).split()
        attempt("sbatch", "-o/dev/null", f"-p{partition[0]}", f"-t{self.random.randint(30, 90)}",
                f"--job-name={'request' if has_request else 'plain'}", *options, "--wrap=sleep 1d")

    def end(self):
        attempt("scancel", *self.some("running", 3), *self.some("pending", 2))

    def suspend(self):
        for job in self.some("running"):
            self.ever_suspended.add(job)
            attempt("scontrol", "suspend", job)

    def resume(self):
        """Slurm would resume a job even if others have taken its cores, so such a job is ended."""
        self.set_partitions("DOWN")
        for job in self.some("suspended", 2):
            record = run("scontrol", "--details", "--oneliner", "show", "job", job)
            taken = {core for other in running_jobs() for core in cores_of(other)}
            attempt(*(["scancel"] if taken & cores_of(record) else ["scontrol", "resume"]), job)
        self.set_partitions("UP")

    def set_partitions(self, state):
        for name in "main", "urgent", "shared":
            run("scontrol", "update", f"PartitionName={name}", f"State={state}")

    def fail_node(self):
        node = f"NodeName={self.random.choice(self.cluster.nodes).name}"
        attempt("scontrol", "update", node, "State=DOWN", "Reason=soak")
        self.submit()
        attempt("scontrol", "update", node, "State=RESUME")

    def reserve(self):
        attempt("scontrol", "delete", "ReservationName=other")
        attempt("scontrol", "create", "reservation", "ReservationName=other", "Users=nobody",
                "StartTime=now", "Duration=10", "CoreCnt=2",
                f"Nodes={self.random.choice(self.cluster.nodes).name}")

    def forecast(self):
        attempt("sbatch", "--test-only", *self.random.choice(REQUESTS).split(), "--wrap=true")

    def reconfigure(self):
        settings = {"unsplit_wait": self.random.choice([0, 1])}
        self.cluster.reconfigure(replace(self.cluster.setup, slurm=settings))

    def restart(self):
        self.cluster.controller.terminate()
        assert self.cluster.controller.wait() == 0
        self.cluster.start_controller()

    def step(self):
        weights = {self.submit: 40, self.end: 16, self.suspend: 3, self.resume: 4,
                   self.fail_node: 2, self.reserve: 2, self.forecast: 3, self.reconfigure: 1,
                   self.restart: 1}
        self.random.choices(list(weights), list(weights.values()))[0]()
        self.check()

    def story(self, job):
        lines = re.findall(rf".*JobId={job['JobId']}\b.*", self.cluster.log())
        return "\n".join([run("scontrol", "show", "job", job["JobId"]), *lines])

    def check(self):
        assert not list(WORK.glob("asan.*")), next(WORK.glob("asan.*")).read_text()
        assert self.cluster.controller.poll() is None, self.cluster.log()[-3000:]
        owners = {}
        for record in run("scontrol", "--details", "--oneliner", "show", "job").splitlines():
            job = dict(re.findall(r"(\w+)=(\S*)", record))
            # Slurm itself holds a job whose node fails while the job is suspended.
            if job.get("JobId") not in self.ever_suspended:
                assert job.get("Reason") not in ("JobHeldAdmin", "BadConstraints"), self.story(job)
            if job.get("JobState") != "RUNNING":
                continue
            for node, cpus in allocated_cpus(record).items():
                if job["JobName"] == "request":
                    assert is_whole_caches(cpus), record
                    self.requests_checked.add(job["JobId"])
                if job["Partition"] != "shared":
                    for cpu in cpus:
                        assert owners.setdefault((node, cpu), record) == record


def test_the_controller_survives_and_keeps_every_shape():
    steps = int(os.environ.get("BINDD_SOAK_STEPS", 300))
    plugins = build_plugins("sanitized", "-Doptimization=0", "-Db_sanitize=address",
                            "-Db_lundef=false", "-Dcpp_args=-D_GLIBCXX_ASSERTIONS -g1")
    setup = Setup(brisk=True, more_conf=CONF, node_options="Gres=disk:2")
    with SanitizedCluster(plugins, setup) as cluster:
        soak = Soak(cluster, int(os.environ.get("BINDD_SOAK_SEED", 1)))
        for _ in range(steps):
            soak.step()
        log = cluster.log()
        assert "/sanitized/" in Path(f"/proc/{cluster.controller.pid}/maps").read_text()
    assert not re.findall(r".*(?:error: bindd|job overflow|sync loop|Bad core count).*", log)
    assert log.count("bindd: choosing nodes and cores") > 2
    assert len(soak.requests_checked) > steps // 50
    print(f"{len(soak.requests_checked)} jobs with a request ran")
