"""A random walk over an agent's verbs. Each verb says whether it had an effect."""

import itertools
import json
import os
import random
import signal
from collections import Counter, deque

from support.harness import REPORT_AND_STAY, cpu_set, finish, read_line, wait_until
from support.model import Model, mem_of
from support.walk_hooks import Hooks

# The calls that change what the agent holds.
REPEATED = {"Acquire", "Attach", "Release", "Resize", "Suspend", "Resume", "Reserve", "Reconcile"}


class Walk(Hooks, Model):
    def __init__(self, agent, seed, enforces):
        super().__init__(agent, enforces)
        self.random = random.Random(seed)
        self.names = (f"job{number}" for number in itertools.count())
        self.config = json.loads(agent.config.read_text())
        self.answered = deque(maxlen=12)

    def take(self, steps):
        verbs = {self.acquire: 5, self.run: 3, self.wait: 1, self.attach: 4, self.end_process: 5,
                 self.release: 4, self.suspend: 4, self.resume: 5, self.reserve: 1, self.query: 1,
                 self.repair: 1, self.reconcile: 1, self.kill: 1, self.reload: 1, self.resize: 7,
                 self.repeat: 4, self.damage: 0.5} | self.hook_verbs()
        trail, done = [], Counter()
        while len(trail) < steps or not all(done[verb.__name__] for verb in verbs):
            assert len(trail) < 10 * steps, f"some verb never had an effect: {done}"
            [verb] = self.random.choices(list(verbs), list(verbs.values()))
            trail.append(verb.__name__)
            try:
                done[verb.__name__] += bool(verb())
                self.check()
            except AssertionError as error:
                raise AssertionError(f"step {len(trail)}, after {trail[-9:]}") from error
            self.agent.sandbox.drop_reaped()
        self.end_all()

    def send(self, message):
        with self.agent.connect() as connection:
            connection.socket.sendall(json.dumps(message).encode() + b"\0")
            return connection.receive()

    def call(self, method, **parameters):
        """The answer, or None for a refusal. Any other error is a fault."""
        message = {"method": f"io.bindd.Agent.{method}", "parameters": parameters,
                   "io.bindd.call_id": self.random.randrange(1, 2**53)}
        reply = self.send(message)
        if reply.get("error", "").endswith((".Busy", ".Never")):
            assert "fault in the agent" not in reply["parameters"]["reason"], reply
            return None
        assert "error" not in reply, (method, parameters, reply)
        if method in REPEATED:
            self.answered.append(message)
        return reply["parameters"]

    def pick(self, wanted=lambda job: job.is_bound and not job.ended):
        names = [name for name, job in self.jobs.items() if wanted(job)]
        return self.random.choice(names) if names else None

    def some_memory(self):
        if not self.mem or self.random.random() < 0.6:
            return {}
        return {"mem": f"{self.mem // self.random.choice([2, 4, 8]) >> 20}M"}

    def request(self):
        request = {"bunit": self.random.choice("TTC"), "bamount": self.random.choice([1, 1, 2])}
        request |= self.some_memory()
        if self.gpus and self.random.random() < 0.4:
            request |= {"bgpus": self.random.choice([1, 1, 2]), "bsoft": True}
        parents = [None, self.pick(), self.pick(), *sorted(self.reservations)]
        parent = self.random.choice(parents)
        return request | ({"parent": parent} if parent else {})

    def acquire(self):
        anchor = self.agent.sandbox.launch(["cat"]) if self.random.random() < 0.2 else None
        answer = self.call("Acquire", job=next(self.names), source="walk", **self.request(),
                           **({"pid": anchor.pid} if anchor else {}))
        return answer and self.add(answer, anchor=anchor)

    def run(self):
        name = next(self.names)
        flags = [f"-{key}" if value is True else f"-{key}={value}"
                 for key, value in self.request().items()]
        process = self.agent.spawn("run", "-job", name, *flags, "--", *REPORT_AND_STAY)
        if not read_line(process):
            assert process.wait() in (65, 75), process.stderr.read()
            return False
        self.add(self.call("Status", job=name), ends_when_empty=True).processes.append(process)
        return True

    def wait(self):
        name, connection = next(self.names), self.agent.connect()
        connection.send("Acquire", job=name, wait=True, **self.request())
        self.waiting[name] = connection
        return True

    def attach(self):
        name, process = self.pick(), self.agent.sandbox.launch(["cat"])
        if name and self.call("Attach", job=name, pid=process.pid):
            self.jobs[name].processes.append(process)
            return True
        return finish(process)

    def end_process(self):
        job = self.jobs.get(self.pick(lambda job: job.processes or job.anchor))
        if job and job.processes:
            finish(job.processes.pop())
        elif job:
            finish(job.anchor)
            job.anchor = None
            self.end(job)
        return job

    def release(self):
        if self.reservations and self.random.random() < 0.3:
            return self.cancel(self.reservations.pop())
        name, force = self.pick(lambda job: True), self.random.random() < 0.3
        if not name:
            return False
        job = self.jobs[name]
        self.call("Release", job=name, force=force)
        self.force_off(job) if force else self.end(job)
        return True

    def cancel(self, reservation):
        guests = [grant["job"] for grant in self.agent.status()["jobs"]
                  if grant.get("parent") == reservation]
        self.call("Release", job=reservation)
        for name in guests:
            self.end(self.jobs[name])
        return True

    def resize(self):
        name = self.pick(lambda job: job.is_bound and not job.ended and job.source != "hooked")
        if not name:
            return False
        before = self.agent.jobs()[name]
        amount = max(1, len(cpu_set(before["cpus"])) + self.random.choice([-2, -1, 1, 1, 2]))
        answer = self.call("Resize", job=name, bunit="T", bamount=amount, **self.some_memory())
        if not answer:
            assert self.agent.jobs()[name] == before
            return False
        self.jobs[name].mem = mem_of(answer)
        old, new = cpu_set(before["cpus"]), cpu_set(answer["cpus"])
        assert len(new) == amount and answer["grant"] == before["grant"]
        # It keeps all that it can, unless a job that it borrowed from lingers there.
        if not before.get("overlaps") and not self.reservations:
            assert old <= new or new <= old, (before, answer)
        for process in self.jobs[name].processes if self.enforces else []:
            assert os.sched_getaffinity(process.pid) == new
        return new != old

    def suspend(self):
        name = self.pick()
        return name and self.call("Suspend", job=name)["state"] == "suspended"

    def resume(self):
        asleep = [name for name, grant in self.agent.jobs().items()
                  if grant["state"] == "suspended"]
        return asleep and self.call("Resume", job=self.random.choice(asleep))

    def reserve(self):
        answer = not self.reservations and self.call(
            "Reserve", job="course", bunit="T", bamount=1, bgpus=min(1, len(self.gpus)),
            until="+1h", **{"from": "now"}, **self.some_memory())
        self.reservations |= {"course"} if answer else set()
        return answer

    def query(self):
        before = self.agent.status()["jobs"]
        self.call("Place", explain=True, **self.request())
        assert self.agent.status()["jobs"] == before
        return self.call("Stats")

    def repair(self):
        name = self.pick()
        return name and self.call("Repair", job=name)

    def reconcile(self):
        forgotten = self.pick()
        live = [name for name in self.jobs if name != forgotten]
        released = self.call("Reconcile", source="walk", jobs=live, grace=0)["released"]
        assert set(released) <= {forgotten}
        for name in released:
            self.end(self.jobs[name])
        return released

    def repeat(self):
        """Sends a call again, as a client that never heard the answer would."""
        if not self.answered:
            return False
        before, message = self.agent.status(), self.random.choice(self.answered)
        self.send(message)
        after = self.agent.status()
        assert all(after[kind] == before[kind] for kind in ("jobs", "reservations")), message
        return True

    def stop(self):
        self.agent.stop(signal.SIGKILL)
        for connection in self.waiting.values():
            connection.socket.close()
        self.waiting = {}

    def kill(self):
        self.stop()
        self.agent.start()
        return True

    def damage(self):
        """Spoils one byte of one record. The agent may then have lost or kept any job of it."""
        self.stop()
        journal = self.agent.state_dir / "journal"
        lines = journal.read_bytes().rstrip(b"\0").splitlines(keepends=True)
        line = self.random.randrange(len(lines))
        at = self.random.randrange(len(lines[line]) - 1)
        lines[line] = lines[line][:at] + bytes([lines[line][at] ^ 1]) + lines[line][at + 1:]
        journal.write_bytes(b"".join(lines))
        self.agent.start()

        status = self.agent.status()
        self.check_owners(status)
        for grant in status["jobs"] if self.enforces else []:
            for pid in grant.get("pids", []) if grant["cpus"] else []:
                assert os.sched_getaffinity(pid) <= cpu_set(grant["cpus"]), grant
        self.granted = set()  # the history cannot tell of a job that was lost
        self.clear()
        return True

    def reload(self):
        if "verifier" in self.config:  # its new rulings would serve waiters at any later moment
            self.kill()
        reloads = self.agent.log().count("reloaded")
        strategy = self.random.choice(["pack", "tight", "spread"])
        config = self.config | {"defaults": {"bstrategy": strategy}}
        self.agent.config.write_text(json.dumps(config))
        self.agent.process.send_signal(signal.SIGHUP)
        return wait_until(lambda: self.agent.log().count("reloaded") > reloads)

    def clear(self):
        """Ends all that the agent holds, known to the model or not, and checks that none leaks."""
        for job in self.jobs.values():
            for process in filter(None, [*job.processes, job.anchor]):
                finish(process)
        status = self.agent.status()
        for grant in status["jobs"] + status["reservations"]:
            self.call("Release", job=grant["job"], force=True)
        assert self.agent.free() == self.cpus and not self.agent.jobs()
        self.jobs, self.reservations = {}, set()
        self.answered.clear()

    def end_all(self):
        self.kill()
        self.clear()
        self.check_history()
