"""What an agent must hold after a walk's steps, and the checks that compare the two."""

import itertools
import os
from collections import Counter
from dataclasses import dataclass, field

from support.harness import cpu_set


@dataclass
class Job:
    grant: int
    parent: "Job | None"
    gpus: set
    source: str
    is_bound: bool
    mem: int
    ends_when_empty: bool = False
    anchor: object = None
    ended: bool = False
    processes: list = field(default_factory=list)

    def ancestors(self):
        return [self.parent, *self.parent.ancestors()] if self.parent else []


def gpus_of(grant):
    return set(grant.get("gpus", []))


def mem_of(grant):
    return grant.get("mem_bytes", 0)


def is_active(grant):
    return grant["state"] in ("held", "running")


class Model:
    def __init__(self, agent, enforces):
        self.agent, self.enforces = agent, enforces
        self.jobs, self.reservations, self.waiting = {}, set(), {}
        host = agent.call("Topology")
        self.cpus = set(host["cpus"])
        self.gpus = {f"gpu:{device['gpu']}" for device in host["devices"] if "gpu" in device}
        self.mem = sum(node["bytes"] for node in host["memory"])
        self.granted = set()

    def add(self, answer, **lifetime):
        self.granted.add(answer["grant"])
        self.jobs[answer["job"]] = Job(answer["grant"], self.jobs.get(answer.get("parent")),
                                       gpus_of(answer), answer.get("source", ""),
                                       bool(answer["cpus"]), mem_of(answer), **lifetime)
        return self.jobs[answer["job"]]

    def tree(self, root):
        return [job for job in self.jobs.values()
                if job is root or any(above is root for above in job.ancestors())]

    def end(self, root):
        for job in self.tree(root):
            job.ended = True

    def force_off(self, root):
        """Its processes leave its CPUs. They cannot leave GPUs or memory, so such a job lingers."""
        self.end(root)
        for member in self.tree(root):
            member.is_bound = False
            if not root.gpus and not root.mem:
                if root.parent:
                    root.parent.processes += member.processes
                member.processes = []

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
        assert {grant["job"]: (grant["grant"], grant["state"] == "lingering", gpus_of(grant))
                for grant in status["jobs"]} == {
            name: (job.grant, job.ended, job.gpus) for name, job in self.jobs.items()}
        self.check_owners(status)
        self.check_memory(status)
        for grant in status["jobs"] if self.enforces else []:
            job = self.jobs[grant["job"]]
            for process in job.processes if job.is_bound else []:
                assert os.sched_getaffinity(process.pid) <= cpu_set(grant["cpus"]), grant

    def check_owners(self, status):
        """These hold of any status, even of one that the model cannot predict."""
        holdings = {grant["job"]: grant for grant in status["jobs"] + status["reservations"]}
        for grant in status["jobs"]:
            above = holdings.get(grant.get("parent"))
            assert cpu_set(grant["cpus"]) <= (cpu_set(above["cpus"]) if above else self.cpus), grant
            assert gpus_of(grant) <= (gpus_of(above) if above else self.gpus), grant
            assert not (above and above["state"] == "suspended" and is_active(grant)), grant

        def parent_of(grant):
            return None if grant.get("parent") in self.reservations else grant.get("parent")

        for one, other in itertools.combinations(filter(is_active, status["jobs"]), 2):
            if parent_of(one) == parent_of(other):
                assert not cpu_set(one["cpus"]) & cpu_set(other["cpus"]), (one, other)
                assert not gpus_of(one) & gpus_of(other), (one, other)
        taken = [cpu_set(grant["cpus"]) for grant in holdings.values()
                 if grant["state"] != "suspended" and not parent_of(grant)]
        assert cpu_set(status["free"]) == self.cpus.difference(*taken)

    def check_memory(self, status):
        """Suspended and lingering jobs keep their memory."""
        held = Counter()
        for grant in status["jobs"]:
            assert mem_of(grant) == self.jobs[grant["job"]].mem, grant
            held[grant.get("parent")] += mem_of(grant)
        held[None] += sum(map(mem_of, status["reservations"]))
        for grant in status["jobs"] + status["reservations"]:
            assert held.pop(grant["job"], 0) <= mem_of(grant), grant
        assert status.get("free_mem_bytes", 0) == self.mem - held.total()

    def check_history(self):
        ended, start = Counter(), {}
        while page := self.agent.call("History", **start)["jobs"]:
            ended.update(job["grant"] for job in page)
            assert set(ended.values()) == {1}
            start = {"before": page[-1]["grant"]}
        assert self.granted <= ended.keys() or len(ended) > 1000, self.granted - ended.keys()
