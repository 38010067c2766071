"""The verbs of a walk that a scheduler's adapter would make, through `bindctl hook`."""

from support.harness import finish
from support.model import gpus_of, is_active


class Hooks:
    def hook_verbs(self):
        return {self.hook_start: 4, self.hook_task: 2, self.hook_dead_task: 1, self.hook_end: 3,
                self.hook_suspend: 2, self.hook_resume: 2, self.hook_unheard: 1, self.hook_sync: 1}

    def hook(self, event, *flags):
        return self.agent.json("hook", event, "-source", "hooked", *flags, expect=None)

    def pick_hooked(self):
        return self.pick(lambda job: job.source == "hooked" and not job.ended)

    def hook_start(self):
        status = self.agent.status()
        held = set().union(*map(gpus_of, status["jobs"] + status["reservations"]))
        spare = sorted(self.gpus - held)
        given = self.random.sample(spare, self.random.randint(0, min(1, len(spare))))
        request = self.random.choice(["", "bunit=T", "bunit=T,bamount=1,bgpus=all,bsoft=true"])
        verdict = self.hook("start", "-job", next(self.names), f"-request={request}",
                            "-counted", self.random.choice([0, 1, 1, 2, 99]),
                            "-counted_unit", "thread", f"-gpus={','.join(given)}")
        if verdict["action"] != "run":
            assert request, verdict
            return False
        # Bound or not, the job holds just the GPUs that its scheduler gave it.
        assert gpus_of(verdict["grant"]) == set(given), verdict
        return self.add(verdict["grant"])

    def hook_task(self):
        name = self.pick_hooked()
        if not name:
            return False
        process = self.agent.sandbox.launch(["cat"])
        verdict = self.hook("task", "-job", name, "-pid", process.pid, "-counted", 1, "-no_requeue")
        if "grant" not in verdict:
            return finish(process)
        self.jobs[name].processes.append(process)
        return True

    def hook_dead_task(self):
        name, process = self.pick_hooked(), self.agent.sandbox.launch(["cat"])
        finish(process)
        if name:
            verdict = self.hook("task", "-job", name, "-pid", process.pid, "-counted", 1)
            assert verdict["action"] == "fail", verdict
        return name

    def hook_end(self):
        name = self.pick_hooked()
        if name:
            assert self.hook("end", "-job", name) == {"job": name}
            self.end(self.jobs[name])
        return name

    def hook_suspend(self):
        name = self.pick_hooked()
        if name:
            assert self.hook("suspend", "-job", name) == {"job": name}
            assert not is_active(self.agent.jobs()[name])
        return name

    def hook_resume(self):
        name = self.pick_hooked()
        if name:
            runs = self.hook("resume", "-job", name)["action"] == "run"
            assert runs == is_active(self.agent.jobs()[name])
        return name

    def hook_unheard(self):
        """With the agent down, nobody knows who has a suspended job's CPUs."""
        name = self.pick_hooked()
        if name:
            self.stop()
            assert self.hook("resume", "-job", name, "-deadline", 0.05)["action"] == "hold"
            self.agent.start()
        return name

    def hook_sync(self):
        forgotten = self.pick_hooked() if self.random.random() < 0.5 else None
        live = [name for name, job in self.jobs.items()
                if job.source == "hooked" and not job.ended and name != forgotten]
        asleep = [name for name in live if self.random.random() < 0.3]
        if not live:
            return False
        report = self.hook("sync", "-grace", 0, f"-suspended={','.join(asleep)}", *live)
        assert report["released"] == ([forgotten] if forgotten else []), report
        if forgotten:
            self.end(self.jobs[forgotten])
        grants = self.agent.jobs()
        suspended = {name for name in live if not is_active(grants[name])}
        assert suspended >= set(asleep) and len(suspended) == len(asleep) + len(report["problems"])
        return True
