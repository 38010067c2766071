"""A stand-in for pbs_mom, and for what the server does with its answers. It obeys setup.qmgr.

BINDD_PBS_PYTHON names the interpreter for the hook, such as the 3.6 that PBS embeds.
"""

import json
import os
import pwd
import re
import sys
from pathlib import Path

from support.adapters import install_adapters, write_script
from support.harness import REPORT_AND_STAY, cpu_set, read_line

STAND_INS = Path(__file__).parent / "pbs"
HELD_AT_RUN = 21
HERE = os.uname().nodename
USER = pwd.getpwuid(os.getuid()).pw_name


def pbs_job(number, binding=None, ncpus=1, **attributes):
    """By default it has one chunk, on node1."""
    return {
        "id": f"{number}.server", "euser": USER, "queue": "workq",
        "binding": binding, "walltime": None, "run_count": 1, "substate": 42,
        "exec_host2": f"node1.example.org:15002/0*{ncpus}",
        "exec_vnode": f"(node1:ncpus={ncpus})", "schedselect": f"1:ncpus={ncpus}", **attributes}


class Mom:
    def __init__(self, agent, host="node1"):
        self.agent, self.host = agent, host
        self.home = install_adapters(agent)
        (self.home / "mom_priv").mkdir(exist_ok=True)
        self.cgroups = self.home / "jobid"
        setup = (self.home / "setup.qmgr").read_text()
        self.resources = dict(re.findall(r"^create resource (\w+) .*flag=(\w+)", setup, re.M))
        setup += (self.home / "steer.qmgr").read_text()
        self.events = ",".join(re.findall(r'event \+?= "?([\w,]*)', setup)).split(",")
        self.pbs_python = [os.environ.get("BINDD_PBS_PYTHON", sys.executable), "-BS",
                           STAND_INS / "pbs.py", self.home / "hook.py"]

    def _event(self, name, **members):
        assert name in self.events
        return json.dumps({"type": name, "host": self.host, "home": str(self.home),
                           "resources": self.resources, **members})

    def fire(self, name, **members):
        """What the hook did. An exception that escapes from it fails the test."""
        return json.loads(self.agent.sandbox.run(
            self.pbs_python, input=self._event(name, **members),
            env={"BINDD_PBS_CGROUPS": self.cgroups}).stdout)

    def begin(self, job):
        """Sends a job here until it starts, is held or is deleted; gives that, and the answer."""
        while True:
            did = self.fire("execjob_begin", job=job)
            if did["accepted"]:
                return "running", did
            if did.get("delete"):
                return "deleted", did
            if did["hold"] or did["run_count"] == HELD_AT_RUN:
                return "held", did
            job["run_count"] = did["run_count"] + 1

    def submit(self, vnodes, queue="", default_chunk=None, **resources):
        """What the server's hook makes of a job's resources. `vnodes` has theirs, by name."""
        event = self._event("queuejob", submitted=resources, vnodes=vnodes, queue=queue,
                            default_chunk=default_chunk or {})
        return json.loads(self.agent.sandbox.run(
            [*self.pbs_python[:-1], self.home / "steer.py"], input=event).stdout)

    def launch(self, job, script=None, first=True, **variables):
        """A live task, with the hook's answer in `.did` and its first line's CPUs in `.cpus`.

        The shell of a job with a `script` has no arguments, and reads that on standard input.
        """
        event = self._event("execjob_launch", job=job | {"substate": 41 if first else 42},
                            progname="/bin/sh",
                            argv=[] if script else ["job-shell", *REPORT_AND_STAY[1:]],
                            env={"PBS_JOBID": job["id"], "PATH": "/usr/bin:/bin", **variables})
        task = self.agent.sandbox.launch(
            [sys.executable, "-BS", STAND_INS / "task.py", event, *self.pbs_python],
            env={"BINDD_PBS_CGROUPS": self.cgroups})
        task.did = json.loads(read_line(task))
        if script:
            print(script, file=task.stdin, flush=True)
        task.cpus = cpu_set(read_line(task))
        return task

    def give_cpuset(self, job, cpus, name=None):
        """Leaves what the stock pbs_cgroups hook does."""
        cgroup = self.cgroups / (name or job["id"])
        cgroup.mkdir(parents=True)
        (cgroup / "cpuset.cpus").write_text(f"{cpus}\n")


class MomPriv:
    """The links that bindd-pbs(7) makes, and a qstat that knows job 1.server."""

    def __init__(self, agent):
        self.agent = agent
        self.home = install_adapters(agent)
        for name in ("prologue", "epilogue", "prologue.parallel"):
            (agent.directory / name).symlink_to(self.home / "pbs-classic")
        write_script(self.home / "qstat", f'[ "$*" = "-f 1.server" ] && /bin/cat {self.home}/job')

    def describe(self, attributes):
        lines = [f"    {name} = {value}" for name, value in attributes.items()]
        folded = ["\n\t".join(line[i:i + 40] for i in range(0, len(line), 40)) for line in lines]
        (self.home / "job").write_text("Job Id: 1.server\n" + "\n".join(folded) + "\n")

    def run(self, name, expect=0):
        command = [self.agent.directory / name, "1.server", USER, "users"]
        return self.agent.sandbox.run(command, expect=expect).stderr
