"""bindd-oci in front of a stand-in for runc, and what `run` says of container engines."""

import json
import os
import signal
from pathlib import Path

import pytest

from support.gpu_host import AMD, write_gpu_host
from support.harness import (BUILD, NOBODY, ROOT, cpu_list, cpu_set, needs_cpus, needs_root,
                             read_line, require, wait_until)

HASH = "0123456789abcdef" * 4


class Engine:
    """Calls bindd-oci as Docker does."""

    def __init__(self, sandbox, settings=None, **agent_options):
        self.sandbox, self.home = sandbox, sandbox.directory / "runtime"
        self.home.mkdir()
        (self.home / "runc").symlink_to(ROOT / "tests/support/stand_in_runtime.py")
        containers = {"runtime": str(self.home / "runc")} | (settings or {})
        self.agent = sandbox.agent(config={"containers": containers}, **agent_options)
        self.log = self.home / "log.json"

    def command(self, *words):
        return [BUILD / "bindd-oci", "--root", "create-not", "--log", self.log, "--log-format",
                "json", "--systemd-cgroup", *words]

    def call(self, *words, **options):
        return self.sandbox.run(self.command(*words), env=self.agent.variables, **options)

    def path(self, name):
        return self.home / name / "config.json"

    def begin(self, name, config):
        """The container lives until the standard input of the returned process is closed."""
        self.path(name).parent.mkdir(exist_ok=True)
        if config is not None:
            self.path(name).write_text(config if isinstance(config, str) else json.dumps(config))
        return self.sandbox.launch(self.command("create", "--bundle", self.home / name, name),
                                   env=self.agent.variables)

    def create(self, name, config, expect=0):
        process = self.begin(name, config)
        assert process.wait() == expect, process.stderr.read()
        return process

    def config(self, name):
        return json.loads(self.path(name).read_text())

    def variables(self, name):
        return dict(entry.split("=", 1) for entry in self.config(name)["process"]["env"])

    def state(self, name):
        return json.loads((self.home / f"{name}.state").read_text())

    def calls(self):
        path = self.home / "calls"
        lines = path.read_text().splitlines() if path.exists() else []
        return [json.loads(line)[7:] for line in lines]

    def messages(self):
        return [json.loads(line) for line in self.log.read_text().splitlines()]


def container(request=None, job=None, then=None, **cpu):
    annotations = {"io.bindd.request": request, "io.bindd.job": job, "then": then}
    return {"annotations": {key: value for key, value in annotations.items() if value},
            "process": {"env": ["PATH=/bin", "BINDD_GPUS=gpu:7", "BINDD_CPUS=99"]},
            "linux": {"resources": {"cpu": cpu}}}


@pytest.fixture
def engine(sandbox):
    needs_root()
    return Engine(sandbox, {"bind_cpus": True}, topology="SCCCC")


def test_a_container_holds_its_request_for_as_long_as_it_lives(engine):
    first = engine.create(HASH, container(" cores=2, bstrategy=pack\r"))
    grant = engine.agent.jobs()[HASH[:12]]
    assert (grant["cpus"], grant["state"]) == ("0-1", "running")
    assert grant["pids"] == [engine.state(HASH)["pid"]]
    assert engine.config(HASH)["linux"]["resources"]["cpu"] == {"cpus": "0-1"}
    variables = engine.variables(HASH)
    names = ("PATH", "BINDD_CPUS", "BINDD_CORES", "BINDD_GPUS")
    assert [variables.get(name) for name in names] == ["/bin", "0-1", "2", None]

    engine.agent.stop(signal.SIGKILL)
    engine.agent.start()
    assert engine.agent.jobs()[HASH[:12]]["state"] == "running"
    first.stdin.close()
    wait_until(lambda: not engine.agent.jobs())

    # A restart makes the same container again, here from the bundle that was left.
    engine.agent.ctl("acquire", "-job", "meanwhile")
    engine.create(HASH, None)
    assert engine.agent.jobs()[HASH[:12]]["cpus"] == engine.variables(HASH)["BINDD_CPUS"] == "1-2"


def test_every_other_byte_of_the_configuration_stays(engine):
    before = ('\n{ "z": [1.0, 1e400, 18446744073709551615, 123456789012345678901234567890, -0],\n'
              '"cpus":"}\\"\\u00e9", "annotations": {"io.bindd.request": "cores=1"}, "n": 7 ,'
              '"linux" : {"resources": {"x": {"cpu": 16.0}%s}\t}, "process": %s }\n')
    engine.create("a", before % ("", "null"))
    variables = json.dumps({"env": engine.config("a")["process"]["env"]}, separators=",:")
    assert engine.path("a").read_text() == before % (',"cpu":{"cpus":"0"}', variables)


@pytest.mark.parametrize("config, code, words", [
    (container("cores=4"), 75, "busy: "),
    (container("cores=5"), 65, "never: "),
    (container("coers=1"), 64, "io.bindd.request: "),
    (container("allowed=1", cpus="2"), 64, "--cpuset-cpus"),
    (container("cores=1", job="held"), 64, "exclude each other"),
    (container(job="missing"), 66, "io.bindd.job: "),
    (container(job="held\x1b"), 64, "control characters"),
    (container(job="held", cpus="3"), 64, "--cpuset-cpus excludes"),
    ('{"annotations": {"io.bindd.request": ', 64, "not valid JSON"),
])
def test_a_refusal_reaches_the_engine_and_makes_no_container(engine, config, code, words):
    engine.agent.ctl("acquire", "-job", "held")
    printed = engine.create("a", config, expect=code).stderr.read()
    assert words in printed and "\x1b" not in printed
    assert engine.messages() == [{"level": "error", "msg": printed.strip()}]
    assert (engine.calls(), list(engine.agent.jobs())) == ([], ["held"])


@pytest.mark.parametrize("then, code", [("fail", 3), ("vanish", 66)])
def test_a_creation_that_fails_leaves_nothing(engine, then, code):
    config = container("cores=1", then=then)
    engine.create("a", config, expect=code)
    wait_until(lambda: not engine.agent.jobs())
    assert engine.config("a") == config
    assert (["delete", "--force", "a"] in engine.calls()) == (then == "vanish")


def test_a_killed_wrapper_leaves_neither_a_binding_nor_the_runtime(engine):
    wrapper = engine.begin("a", container("cores=1", then="hang"))
    assert read_line(wrapper) and list(engine.agent.jobs()) == ["a"]
    wrapper.kill()
    assert read_line(wrapper) == ""  # The runtime had the pipe open too.
    wait_until(lambda: not engine.agent.jobs())


def test_the_runtime_gets_the_sockets_that_were_meant_for_it(engine):
    engine.path("a").parent.mkdir()
    engine.path("a").write_text(json.dumps(container("cores=1")))
    command = engine.command("create", "--bundle", engine.home / "a", "a")
    engine.sandbox.launch(["sh", "-c", 'LISTEN_PID=$$ exec "$@"', "sh", *command],
                          env=engine.agent.variables).wait()
    assert engine.state("a")["listens"] == str(engine.state("a")["runtime"])


def test_a_request_draws_from_the_containers_cpuset(engine):
    engine.create("a", container("cores=1", cpus="2-3"))
    assert engine.agent.jobs()["a"]["cpus"] == engine.variables("a")["BINDD_CPUS"] == "2"


@pytest.mark.parametrize("quota, cpus", [
    (200_000, "0-1"), (150_000, "0-1"), (100_000, "0"), (50_000, None), (-1, None),
    (500_000, None), (2**63 - 1, None)])
def test_bind_cpus_turns_a_quota_into_cores(engine, quota, cpus):
    config = container(quota=quota, period=100_000)
    engine.create("a", config)
    assert engine.agent.jobs().get("a", {}).get("cpus") == cpus
    assert engine.config("a")["linux"]["resources"]["cpu"] == (
        config["linux"]["resources"]["cpu"] | ({"cpus": cpus} if cpus else {}))


def test_only_a_request_needs_room_and_an_agent(engine):
    config = container(quota=100_000)
    engine.agent.ctl("acquire", "-job", "all", "-cores", 4)
    assert engine.create("full", config).stderr.read() == ""
    engine.agent.stop()
    assert engine.create("down", config).stderr.read() == ""
    assert engine.config("full") == engine.config("down") == config
    assert [message["level"] for message in engine.messages()] == ["warning"] * 2
    engine.create("asks", container("cores=1"), expect=69)


def test_a_quota_whose_binding_fails_late_gets_its_cpus_back(engine):
    config = container(then="vanish", quota=100_000, cpus="1-2")
    engine.create("a", config)
    assert engine.calls()[-1] == ["update", "--cpuset-cpus", "1-2", "a"]
    assert engine.config("a") == config


def test_other_containers_and_verbs_pass_through(sandbox):
    engine = Engine(sandbox, topology="SCCCC")
    text = json.dumps(container(quota=100_000), indent=3)
    wrapper = engine.create("a", text)
    assert engine.state("a")["runtime"] == wrapper.pid
    assert engine.path("a").read_text() == text and not engine.agent.jobs()
    calls = [["start", "a"], ["kill", "--all", "a", "9"], ["delete", "-f", "a"], ["features"], []]
    for words in calls:
        engine.call(*words)
    assert engine.calls()[1:] == calls
    process = sandbox.directory / "process.json"
    process.write_text('{"env": [ ]}')
    engine.call("exec", "--process", process, "a")
    assert process.read_text() == '{"env": [ ]}' and not engine.log.exists()


def test_only_a_mistake_in_its_own_keys_stops_new_containers(engine):
    settings = json.loads(engine.agent.config.read_text())
    engine.agent.config.write_text("\ufeff// a comment\r\n" + json.dumps(settings | {"typo": 1}))
    engine.create("a", container())
    engine.agent.config.write_text(json.dumps({"containers": {"runtiem": "runc"}}))
    assert "runtiem" in engine.create("b", container(), expect=78).stderr.read()
    engine.agent.config.write_text(json.dumps({"containers": {"runtime": "bindd-oci"}}))
    assert "no runtime 'bindd-oci'" in engine.create("b", container(), expect=78).stderr.read()


def test_a_container_is_shown_only_its_own_gpus(sandbox):
    needs_root()
    engine = Engine(sandbox, topology=write_gpu_host(sandbox.directory / "host.xml", gpus=2))
    engine.agent.ctl("acquire", "-job", "first", "-cores", 1, "-bgpus", 1)
    config = container("cores=1,bgpus=1")
    config["process"]["env"] += ["NVIDIA_VISIBLE_DEVICES=all"]
    engine.create("a", config)
    [gpu] = engine.agent.jobs()["a"]["gpus"]
    names = ("BINDD_GPUS", "NVIDIA_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES")
    assert gpu != "gpu:0" and [engine.variables("a")[name] for name in names] == [gpu, gpu[4:], "0"]
    assert "NVIDIA_VISIBLE_DEVICES=all" not in engine.config("a")["process"]["env"]


@pytest.mark.parametrize("asked, left", [
    ("all", "1,2,3"), ("0,1", "1"), ("0:1, 2", " 2"), ("0", "none"), ("3", "3"), ("void", "void"),
    ("0,ALL", "1,2,3"), ("00000000:10:00.0,0:11:00.0", "0:11:00.0"),
    ("nvidia.com/gpu=0,nvidia.com/gpu=2", "nvidia.com/gpu=2"),
    ("nvidia.com/gpu=all", "nvidia.com/gpu=1,nvidia.com/gpu=2,nvidia.com/gpu=3"),
    ("", ""), (None, None)])
def test_a_container_without_gpus_loses_only_those_that_jobs_hold(sandbox, asked, left):
    needs_root()
    engine = Engine(sandbox, topology=write_gpu_host(sandbox.directory / "host.xml", gpus=2))
    engine.agent.ctl("acquire", "-job", "first", "-cores", 1, "-bgpus", 1)
    config = container("cores=1")
    config["process"]["env"] += [] if asked is None else [f"NVIDIA_VISIBLE_DEVICES={asked}"]
    engine.create("a", config)
    assert engine.variables("a").get("NVIDIA_VISIBLE_DEVICES") == left


@pytest.mark.parametrize("own, limit", [(None, 2**28), (2**20, 2**20), (2**30, 2**28)])
def test_the_memory_that_a_container_holds_is_its_limit(sandbox, own, limit):
    needs_root()
    engine = Engine(sandbox, topology=write_gpu_host(sandbox.directory / "host.xml"))
    config = container("cores=1,mem=256M")
    config["linux"]["resources"]["memory"] = {"limit": own}
    engine.create("a", config)
    has_v1_swap = os.path.exists("/sys/fs/cgroup/memory/memory.memsw.limit_in_bytes")
    swap = {"swap": 2**28} if has_v1_swap else {}
    assert engine.config("a")["linux"]["resources"]["memory"] == {"limit": limit, **swap}


def test_rocm_counts_only_the_gpus_in_the_container(sandbox):
    needs_root()
    host = write_gpu_host(sandbox.directory / "host.xml", gpus=2, vendor=AMD)
    engine = Engine(sandbox, topology=host)
    engine.agent.ctl("acquire", "-job", "first", "-cores", 1, "-bgpus", 1)
    engine.create("a", container("cores=1,bgpus=2"))
    assert engine.variables("a")["ROCR_VISIBLE_DEVICES"] == "0,1"
    assert "NVIDIA_VISIBLE_DEVICES" not in engine.variables("a")


@pytest.fixture
def confining_engine(sandbox):
    needs_cpus(2)
    engine = Engine(sandbox, enforce="cgroup")
    cgroups = sandbox.cpuset("engine")
    if (controllers := cgroups / "cgroup.subtree_control").exists():
        controllers.write_text("+cpuset")
    (engine.home / "cgroups").write_text(str(cgroups))
    return engine


def test_the_containers_own_cgroup_is_confined_and_follows_a_resize(confining_engine):
    engine, agent = confining_engine, confining_engine.agent
    engine.create("a", container("bunit=T"))
    grant = agent.jobs()["a"]
    assert (grant["enforcement"], Path(grant["cgroup"]).name) == ("cgroup", "docker-a.scope")
    assert os.sched_getaffinity(engine.state("a")["pid"]) == cpu_set(grant["cpus"])

    cpus = agent.json("resize", "-job", "a", "-bamount", 2)["cpus"]
    assert os.sched_getaffinity(engine.state("a")["pid"]) == cpu_set(cpus)
    process = engine.home / "process.json"
    process.write_text('{"env": ["BINDD_CPUS=99", "TERM=dumb"], "big": 1e400}')
    engine.call("exec", "--process", process, "a")
    assert {"TERM=dumb", f"BINDD_CPUS={cpus}"} < set(json.loads(process.read_text())["env"])
    assert "BINDD_CPUS=99" not in process.read_text() and "1e400" in process.read_text()


def test_a_forced_release_moves_the_container_off_its_cpus(confining_engine):
    engine = confining_engine
    engine.create("a", container("bunit=T"))
    held = cpu_set(engine.agent.jobs()["a"]["cpus"])
    engine.agent.ctl("release", "-job", "a", "-force")
    assert not os.sched_getaffinity(engine.state("a")["pid"]) & held


def test_a_container_that_joins_a_run_outlasts_it(confining_engine):
    engine, agent = confining_engine, confining_engine.agent
    client = agent.job("-job", "queued", "-bunit", "T")
    joined = engine.create("a", container(job="queued"))
    assert os.sched_getaffinity(engine.state("a")["pid"]) == client.cpus
    assert engine.variables("a")["BINDD_JOB"] == "queued"
    assert set(json.loads(engine.call("exec", "a", "true").stdout)) == client.cpus
    assert agent.json("audit", "-ignore", "stranger")["findings"] == []

    client.stdin.close()
    client.wait()
    assert {job: grant["cpus"] for job, grant in agent.jobs().items()} == {
        "queued": cpu_list(client.cpus)}
    joined.stdin.close()
    wait_until(lambda: not agent.jobs())


def test_a_user_may_bind_any_user_of_their_own_rootless_container(sandbox):
    needs_root()
    require(sandbox.run(["unshare", "--user", "true"], uid=NOBODY, expect=None).returncode == 0,
            "needs user namespaces")
    agent = sandbox.agent(config={"allow_users": True})
    script = "echo; read mapped; exec setpriv --reuid 1000 sh -c 'echo; exec cat'"
    inside = sandbox.launch(["unshare", "--user", "sh", "-c", script], uid=NOBODY)
    read_line(inside)
    Path(f"/proc/{inside.pid}/uid_map").write_text(f"0 {NOBODY} 1\n1000 200000 1\n")
    os.write(inside.stdin.fileno(), b"\n")
    read_line(inside)
    assert "Uid:\t200000\t" in Path(f"/proc/{inside.pid}/status").read_text()

    agent.ctl("acquire", "-job", "other", "-bunit", "T", uid=NOBODY - 1)
    agent.ctl("attach", "-job", "other", "-pid", inside.pid, uid=NOBODY - 1, expect=77)
    agent.ctl("release", "-job", "other", uid=NOBODY - 1)
    cpus = agent.json("acquire", "-job", "own", "-bunit", "T", uid=NOBODY)["cpus"]
    agent.ctl("attach", "-job", "own", "-pid", inside.pid, uid=NOBODY)
    assert os.sched_getaffinity(inside.pid) == cpu_set(cpus)


def test_only_a_bindings_creator_may_change_its_anchor(sandbox):
    agent = sandbox.agent(topology="SCCCC")
    agent.ctl("acquire", "-job", "a", "-uid", NOBODY)
    process = sandbox.launch(["cat"], uid=NOBODY)
    agent.ctl("attach", "-job", "a", "-pid", process.pid, "-anchor", uid=NOBODY, expect=77)
    agent.ctl("attach", "-job", "a", "-pid", process.pid, "-anchor")
    process.stdin.close()
    wait_until(lambda: not agent.jobs())


@pytest.mark.parametrize("command, warns", [
    ("docker run --rm image", True),
    ("./docker -H unix:///x container run image", True),
    ("env A=1 podman --log-level debug run image", True),
    ("docker compose -f x.yml up", True),
    ("docker ps", False),
    ("docker logs run", False),
    ("podman run --cgroups=disabled image", False),
    ("podman run --cgroups disabled image", False),
    ("docker run --runtime bindd --annotation io.bindd.job=a image", False),
    ("echo docker run", False),
])
def test_run_says_what_to_write_in_place_of_an_engine(sandbox, command, warns):
    for name in ("docker", "podman"):
        (sandbox.directory / name).symlink_to("/bin/true")
    printed = sandbox.agent(topology="SCCCC").ctl("run", "-cores", 2, "--", *command.split(), env={
        "PATH": f"{sandbox.directory}:/usr/bin"}).stderr
    assert "--annotation io.bindd.request=cores=2 " in printed if warns else printed == ""


def test_run_keeps_a_container_from_joining_a_namesake(sandbox):
    agent = sandbox.agent(topology="SCCCC")
    agent.job("-job", "train")
    refused = agent.ctl("run", "-job", "train", "--", "echo", "--annotation=io.bindd.job=train",
                        expect=64)
    assert "another run has the id 'train'" in refused.stderr and refused.stdout == ""
