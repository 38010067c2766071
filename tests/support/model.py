"""A random walk over an agent's verbs, and a model of what it must then hold."""

import itertools
import json
import os
import random
import signal
from collections import Counter
from dataclasses import dataclass, field

from support.harness import REPORT_AND_STAY, cpu_set, finish, read_line, wait_until


@dataclass
class Job:
    grant: int
    parent: "Job | None"
    ends_when_empty: bool = False
    anchor: object = None
    ended: bool = False
    processes: list = field(default_factory=list)

    def ancestors(self):
        return [self.parent, *self.parent.ancestors()] if self.parent else []


class Walk:
    def __init__(self, agent, seed, enforces):
        self.agent, self.enforces = agent, enforces
        self.random = random.Random(seed)
        self.names = (f"job{number}" for number in itertools.count())
        self.jobs, self.reservations, self.waiting = {}, set(), {}
        self.cpus = agent.call("Topology")["cpus"]
        self.done, self.granted = Counter(), set()

    def take(self, steps):
        verbs = {self.acquire: 5, self.run: 3, self.wait: 1, self.attach: 4, self.end_process: 3,
                 self.release: 3, self.suspend: 4, self.resume: 5, self.reserve: 1, self.query: 1,
                 self.repair: 1, self.reconcile: 1, self.kill: 1, self.reload: 1,
                 self.resize: 4}
        trail = []
        for verb in self.random.choices(list(verbs), list(verbs.values()), k=steps):
            trail.append(verb.__name__)
            self.done[verb.__name__] += bool(verb())
            try:
                self.check()
            except AssertionError as error:
                raise AssertionError(f"step {len(trail)}, after {trail[-9:]}") from error
        assert all(self.done[verb.__name__] for verb in verbs), self.done
        self.end_all()

    def call(self, method, **parameters):
        """The answer, or None for a refusal. Any other error is a fault."""
        with self.agent.connect() as connection:
            reply = connection.call(method, **parameters)
        if reply.get("error", "").endswith((".Busy", ".Never")):
            assert "fault in the agent" not in reply["parameters"]["reason"]
            return None
        assert "error" not in reply, (method, parameters, reply)
        return reply["parameters"]

    def pick(self, wanted=lambda job: not job.ended):
        names = [name for name, job in self.jobs.items() if wanted(job)]
        return self.random.choice(names) if names else None

    def request(self):
        request = {"bunit": self.random.choice("TTC"), "bamount": self.random.choice([1, 1, 2])}
        parents = [None, self.pick(), self.pick(), *sorted(self.reservations)]
        parent = self.random.choice(parents)
        return request | ({"parent": parent} if parent else {})

    def add(self, answer, **lifetime):
        parent = self.jobs.get(answer.get("parent"))
        self.granted.add(answer["grant"])
        self.jobs[answer["job"]] = Job(answer["grant"], parent, **lifetime)
        return self.jobs[answer["job"]]

    # The verbs. Each says whether it had an effect.

    def acquire(self):
        anchor = self.agent.sandbox.launch(["cat"]) if self.random.random() < 0.2 else None
        answer = self.call("Acquire", job=next(self.names), source="walk", **self.request(),
                           **({"pid": anchor.pid} if anchor else {}))
        return answer and self.add(answer, anchor=anchor)

    def run(self):
        name = next(self.names)
        flags = [f"-{key}={value}" for key, value in self.request().items()]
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
        self.end(job)
        for member in self.tree(job) if force else []:
            if job.parent:
                job.parent.processes += member.processes
            member.processes = []
        return True

    def cancel(self, reservation):
        guests = [grant["job"] for grant in self.agent.status()["jobs"]
                  if grant.get("parent") == reservation]
        self.call("Release", job=reservation)
        for name in guests:
            self.end(self.jobs[name])
        return True

    def resize(self):
        name, amount = self.pick(), self.random.choice([1, 1, 2, 3])
        if not name:
            return False
        before = self.agent.jobs()[name]
        answer = self.call("Resize", job=name, bunit="T", bamount=amount)
        if not answer:
            assert self.agent.jobs()[name] == before
            return False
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
            "Reserve", job="course", bunit="T", until="+1h", **{"from": "now"})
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

    def kill(self):
        self.agent.stop(signal.SIGKILL)
        for connection in self.waiting.values():
            connection.socket.close()
        self.waiting = {}
        self.agent.start()
        return True

    def reload(self):
        reloads = self.agent.log().count("reloaded")
        strategy = self.random.choice(["pack", "tight", "spread"])
        self.agent.config.write_text(json.dumps({"defaults": {"bstrategy": strategy}}))
        self.agent.process.send_signal(signal.SIGHUP)
        return wait_until(lambda: self.agent.log().count("reloaded") > reloads)

    # The model.

    def tree(self, root):
        return [job for job in self.jobs.values()
                if job is root or any(above is root for above in job.ancestors())]

    def end(self, root):
        for job in self.tree(root):
            job.ended = True

    def drop_the_dead(self):
        for job in list(self.jobs.values()):
            if job.ends_when_empty and not any(member.processes for member in self.tree(job)):
                self.end(job)
        self.jobs = {name: job for name, job in self.jobs.items()
                     if not job.ended or any(member.processes for member in self.tree(job))}

    def settled_status(self):
        """The status once each waiter is either in the queue or answered."""
        while True:
            self.agent.call("Stats")  # what it reaps may serve a waiter
            status = self.agent.status()
            answered = self.waiting.keys() - {waiter["job"] for waiter in status["waiters"]}
            if not answered:
                return status
            for name in answered:
                self.hear_from(name)

    def hear_from(self, waiter):
        connection = self.waiting[waiter]
        connection.socket.settimeout(0.01)
        try:
            reply = connection.receive()
        except TimeoutError:  # the agent has yet to read the call
            return
        self.waiting.pop(waiter).socket.close()
        if "error" in reply:
            assert reply["error"].endswith((".Never", ".NotFound")), reply
        else:
            self.add(reply["parameters"])

    def check(self):
        self.drop_the_dead()
        status = self.settled_status()
        grants = {grant["job"]: grant for grant in status["jobs"]}
        assert {name: (grant["grant"], grant["state"] == "lingering")
                for name, grant in grants.items()} == {
            name: (job.grant, job.ended) for name, job in self.jobs.items()}

        cpus = {grant["job"]: cpu_set(grant["cpus"])
                for grant in status["jobs"] + status["reservations"]}
        for name, grant in grants.items():
            assert cpus[name] <= cpus.get(grant.get("parent"), set(self.cpus)), grant
            above = grants.get(grant.get("parent"), {})
            assert above.get("state") != "suspended" or grant["state"] in ("suspended", "lingering")
            for process in self.jobs[name].processes if self.enforces else []:
                assert os.sched_getaffinity(process.pid) <= cpus[name], grant

        active = [name for name in grants if grants[name]["state"] in ("held", "running")]
        for one, other in itertools.combinations(active, 2):
            if self.jobs[one].parent is self.jobs[other].parent:
                assert not cpus[one] & cpus[other], (grants[one], grants[other])
        taken = [cpus[name] for name in cpus if name in self.reservations
                 or (grants[name]["state"] != "suspended" and not self.jobs[name].parent)]
        assert cpu_set(status["free"]) == set(self.cpus).difference(*taken)

    def end_all(self):
        self.kill()
        for name in [*self.jobs, *self.reservations]:
            self.call("Release", job=name, force=True)
        assert self.agent.free() == set(self.cpus) and not self.agent.jobs()
        ended, start = Counter(), {}
        while page := self.agent.call("History", **start)["jobs"]:
            ended.update(job["grant"] for job in page)
            assert set(ended.values()) == {1}
            start = {"before": page[-1]["grant"]}
        assert self.granted <= ended.keys() or len(ended) > 1000
        assert set(ended.values()) == {1}
