"""State outlives the agent, however it dies."""

import itertools
import os
import random
import shutil
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.harness import PATIENCE, cpu_set, finish, require, wait_until

HOST = "synthetic:pack:2 l3:2 core:8 pu:2"
WRITES = ["write", "writev", "sendto", "sendmsg", "openat", "fallocate", "rename"]
DAMAGE = {
    "empty": lambda text: b"",
    "cut short": lambda text: text[:-9],
    "junk at its end": lambda text: text + b"\xff\0junk\n",
    "a changed byte": lambda text: text.replace(b'"first"', b'"firsT"'),
}


def holdings(agent):
    """Each job's grant number and CPUs, having checked that no CPU has two owners."""
    status = agent.status()
    owned = [cpu for grant in status["jobs"] for cpu in cpu_set(grant["cpus"])]
    assert len(owned) == len(set(owned)), status
    assert not set(owned) & cpu_set(status["free"]), status
    return {grant["job"]: (grant["grant"], grant["cpus"]) for grant in status["jobs"]}


def answered_before_dying(agent, syscall, nth, method, **parameters):
    """Makes a call, kills the agent as it enters its nth `syscall` (else after), and starts it."""
    with agent.connect() as connection:
        tracer = agent.sandbox.launch(["strace", "-o", "/dev/null", "-p", agent.process.pid, "-e",
                                       f"inject={syscall}:signal=KILL:when={nth}"])
        greeting = tracer.stderr.readline()
        require("attached" in greeting, f"strace cannot attach: {greeting}")
        reply = connection.call(method, **parameters)
    agent.stop(signal.SIGKILL)
    tracer.wait(PATIENCE)
    agent.start()
    return reply


def test_a_kill_at_each_write_of_a_grant_and_a_release(sandbox):
    require(shutil.which("strace"), "needs strace")
    agent = sandbox.agent(topology=HOST)
    agent.call("Acquire", job="bystander")
    bystander = holdings(agent)
    interrupted = 0
    for syscall in WRITES:
        for nth in itertools.count(1):
            granted = answered_before_dying(agent, syscall, nth, "Acquire", job="a", bamount=2)
            recorded = holdings(agent)
            again = agent.call("Acquire", job="a", bamount=2)
            assert holdings(agent) == bystander | {"a": (again["grant"], "2-5")}
            if granted:
                assert granted["parameters"] == again
            if granted or "a" in recorded:
                assert recorded == holdings(agent)

            released = answered_before_dying(agent, syscall, nth, "Release", job="a")
            if not released:
                agent.call("Release", job="a")
            assert holdings(agent) == bystander
            if granted and released:
                break
            interrupted += 1
    assert interrupted >= 2, "neither the journal's write nor the answer's was hit"


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_journal_is_set_aside_and_rebuilt(sandbox, damage):
    require(len(os.sched_getaffinity(0)) >= 2, "needs two CPUs")
    agent = sandbox.agent(enforce="cgroup")
    first, second = (agent.job("-job", name, "-bunit", "T") for name in ("first", "second"))
    before = holdings(agent)
    agent.stop(signal.SIGKILL)
    journal = agent.state_dir / "journal"
    damaged = DAMAGE[damage](journal.read_bytes())
    journal.write_bytes(damaged)

    agent.start()
    assert journal.with_suffix(".damaged").read_bytes() == damaged
    assert "damaged" in agent.log()
    assert "journal.damaged" in " ".join(agent.status()["warnings"])
    assert holdings(agent) == before
    finish(first)
    wait_until(lambda: "first" not in agent.jobs())
    assert cpu_set(agent.call("Acquire", job="third", bunit="T")["cpus"]) == first.cpus
    assert os.sched_getaffinity(second.pid) == second.cpus


def test_a_second_agent_on_the_same_state_refuses_to_start(sandbox):
    agent = sandbox.agent(topology=HOST)
    agent.call("Acquire", job="a")
    second = sandbox.run([sandbox.program("bindd"), "-topology", HOST, "-config", agent.config,
                          "-state_dir", agent.state_dir, "-socket", agent.socket], expect=None)
    assert second.returncode != 0 and "another agent" in second.stderr
    assert list(holdings(agent)) == ["a"]


def test_the_journal_compacts_itself(sandbox):
    agent = sandbox.agent(topology=HOST)
    agent.call("Acquire", job="kept")
    before, journal, size = holdings(agent), agent.state_dir / "journal", 0
    with agent.connect() as connection:
        while journal.stat().st_size >= size:
            size = journal.stat().st_size
            assert size < 4 << 20
            assert "error" not in connection.call("Acquire", job="x" * 255)
            assert "error" not in connection.call("Release", job="x" * 255)
    agent.stop(signal.SIGKILL)
    agent.start()
    assert holdings(agent) == before


class Client:
    """Acquires and releases at random, and remembers what the agent acknowledged."""

    def __init__(self, name, seed):
        self.random = random.Random(f"{seed} {name}")
        self.names = (f"{name}-{n}" for n in itertools.count())
        self.held = {}
        self.unanswered = None
        self.answers = 0

    def next_call(self):
        if len(self.held) > self.random.randrange(4):
            return "Release", {"job": self.random.choice(sorted(self.held))}
        return "Acquire", {"job": next(self.names), "bamount": self.random.randint(1, 6)}

    def work(self, connection):
        """Goes on until the agent dies, beginning with the call that its last death cut off."""
        while True:
            method, parameters = self.unanswered = self.unanswered or self.next_call()
            try:
                reply = connection.call(method, **parameters)
            except ConnectionError:
                reply = None
            if not reply:
                return
            self.unanswered = None
            self.answers += 1
            answer = reply["parameters"]
            if "error" in reply:
                assert (method, reply["error"]) == ("Acquire", "io.bindd.Agent.Busy")
            elif method == "Acquire":
                self.held[answer["job"]] = answer["grant"], answer["cpus"]
            else:
                del self.held[answer["job"]]


def kill_under_load(agent, clients, delay):
    def work(client, connection):
        with connection:
            client.work(connection)

    answers = sum(client.answers for client in clients)
    with ThreadPoolExecutor(len(clients)) as pool:
        working = [pool.submit(work, client, agent.connect()) for client in clients]
        try:
            wait_until(lambda: sum(client.answers for client in clients) > answers)
            time.sleep(delay)  # Not a wait: it chooses the moment.
        finally:
            agent.stop(signal.SIGKILL)
    for future in working:
        future.result()


def kill_while_starting(agent, delay):
    process = agent.sandbox.launch(agent.process.args, stdin=None, stdout=None, stderr=None)
    time.sleep(delay)
    process.kill()
    process.wait()


def test_random_kills_lose_no_grant_and_give_no_cpu_two_owners(sandbox):
    kills = int(os.environ.get("BINDD_KILLS", 100 if os.environ.get("CI") == "true" else 10))
    seed = os.environ.get("BINDD_SEED", "1")
    moments = random.Random(seed)
    agent = sandbox.agent(topology=HOST)
    clients = [Client(name, seed) for name in "abcdef"]
    for _ in range(kills):
        kill_under_load(agent, clients, moments.uniform(0, 0.02))
        if moments.random() < 0.25:
            kill_while_starting(agent, moments.uniform(0, 0.02))
        agent.start()
        acknowledged = {job: grant for client in clients for job, grant in client.held.items()}
        found = holdings(agent)
        for client in clients:  # A call that got no answer may or may not have been made.
            in_doubt = client.unanswered[1]["job"]
            acknowledged.pop(in_doubt, None)
            found.pop(in_doubt, None)
        assert found == acknowledged


@pytest.mark.parametrize("enforce", ["affinity", "cgroup"])
def test_a_kill_during_a_growing_resize_is_made_good(sandbox, enforce):
    require(shutil.which("strace"), "needs strace")
    require(len(os.sched_getaffinity(0)) >= 2, "needs two CPUs")
    agent = sandbox.agent(enforce=enforce)
    job = agent.job("-job", "a", "-bunit", "T")
    assert not answered_before_dying(agent, "sched_getaffinity", 1, "Resize", job="a", bamount=2)
    grown = cpu_set(agent.jobs()["a"]["cpus"])
    assert len(grown) == 2 and os.sched_getaffinity(job.pid) == grown

    os.sched_setaffinity(job.pid, job.cpus)
    agent.stop(signal.SIGKILL)
    agent.start()
    assert os.sched_getaffinity(job.pid) == job.cpus, "a job may narrow itself"


def test_an_emptied_configuration_is_not_reloaded(sandbox):
    agent = sandbox.agent(topology=HOST, config={"reserved_cpus": "0-1"})
    agent.config.write_text("")
    agent.process.send_signal(signal.SIGHUP)
    wait_until(lambda: "the file is empty" in agent.log())
    assert agent.call("Acquire", job="a")["cpus"] == "2-3"


def test_a_process_that_ended_while_the_agent_was_down_is_not_listed(sandbox):
    agent = sandbox.agent()
    agent.call("Acquire", job="held", bunit="T")
    stays, leaves = sandbox.launch(["cat"]), sandbox.launch(["cat"])
    for process in (stays, leaves):
        agent.call("Attach", job="held", pid=process.pid)
    agent.stop(signal.SIGKILL)
    finish(leaves)
    agent.start()
    assert agent.jobs()["held"]["pids"] == [stays.pid]
