"""What root may believe about a Grid Engine job: its shepherd, and the shepherd's spool directory.

Nothing here comes from the caller's environment, which belongs to the job's user.
"""

import contextlib
import json
import os
import pwd
import re
import subprocess
from typing import List, Optional, Set

import bindd_adapter as adapter
from bindd_adapter import Facts, Fault, Verdict

SOURCE = "gridengine"
# The parallel environment whose slots are the CPUs of one task. Queues that have it are steered.
ONE_TASK_PE = "bindd"
# The JSV leaves this in each job that it steers: not every host may ask the master.
REQUIREMENT_VARIABLE = "BINDD_REQUIREMENT"


class Shepherd:
    """The sge_shepherd of a job, or of one task of a parallel job."""

    def __init__(self, pid: int, program: str) -> None:
        self.pid = pid
        self._program = program
        self.spool = os.readlink(f"/proc/{pid}/cwd")
        name = re.search(r"/active_jobs/([0-9]+\.[0-9]+)(/[^/]+)?$", self.spool)
        if not name:
            raise Fault(f"{self.spool} is not a job's spool directory")
        self.job_id = name.group(1)
        self._active_jobs = self.spool[:name.start(1) - 1]
        self.uid = pwd.getpwnam(self.setting("job_owner")).pw_uid
        pairs = (line.partition("=") for line in self.lines("environment"))
        self._variables = {name: value for name, _, value in pairs}
        self.request = self._variables.get(adapter.REQUEST_VARIABLE, "").strip()
        self.requirement = self._variables.get(REQUIREMENT_VARIABLE, "")

    @classmethod
    def above(cls, pid: int) -> "Shepherd":
        """The nearest ancestor that root started, if that is a shepherd. No user can fake one."""
        while pid > 1:
            pid = int(adapter.process_status(pid)["PPid"])
            if pid and adapter.process_status(pid)["Uid"].split()[0] == "0":
                program = os.readlink(f"/proc/{pid}/exe")
                if re.search(r"/sge_shepherd( \(deleted\))?$", program):
                    return cls(pid, program)
        raise Fault("the caller is not part of a Grid Engine job")

    def lines(self, name: str) -> List[str]:
        with open(os.path.join(self.spool, name), "rb") as file:
            return os.fsdecode(file.read()).rstrip("\n").split("\n")

    def rewrite(self, name: str, lines: List[str]) -> None:
        with open(os.path.join(self.spool, name), "wb") as file:
            file.write(os.fsencode("".join(f"{line}\n" for line in lines)))

    def append(self, name: str, line: str) -> None:
        with open(os.path.join(self.spool, name), "ab") as file:
            file.write(f"{line}\n".encode())

    def setting(self, name: str) -> str:
        values = self._values(name)
        if len(values) != 1:
            raise Fault(f"the job's spool has {len(values)} values of {name}, not one")
        return values.pop()

    def decide(self, event: str, **facts: object) -> Verdict:
        """Has the shepherd bound, and with it all that it starts."""
        facts.update(source=SOURCE, job=self.job_id, request=self.request, pid=self.pid)
        with contextlib.suppress(Fault):  # the verdict has the same fault
            self._take_back_lent_cpus()
        verdict = adapter.decide(event, facts, self._share)
        if verdict.summary and self.requirement:
            self._record(verdict.summary)
        if verdict.summary or not any(map(cpus_of_mask, self._values("binding_cpuset"))):
            return verdict
        # The scheduler's own binding stands, and so does what it told the job.
        return verdict._replace(export={})

    def set_variables(self, verdict: Verdict) -> None:
        """The shepherd reads this file anew for each program that it starts."""
        replaced = {*verdict.unset, *verdict.export}
        kept = [line for line in self.lines("environment") if line.split("=")[0] not in replaced]
        self.rewrite("environment", kept + ["=".join(pair) for pair in verdict.export.items()])

    def _take_back_lent_cpus(self) -> None:
        """Grid Engine resumes a job without asking, so a binding that somebody suspended may belong
        to a job that runs again. No job is suspended here, for the same reason."""
        held = adapter.bindctl("status", deadline=adapter.timeout()).get("jobs", [])
        jobs = [job for job in held if job.get("source") == SOURCE
                and job["creator"] == os.geteuid() and job["state"] != "lingering"]
        lent = [job["job"] for job in jobs if job["state"] == "suspended"]
        if lent:
            stopped = [job_id for job_id in lent if self._is_stopped(job_id)]
            adapter.bindctl("hook", "sync", given=json.dumps([job["job"] for job in jobs]),
                            source=SOURCE, jobs_from="-", suspended=json.dumps(stopped))

    def _is_stopped(self, job_id: str) -> bool:
        try:
            with open(f"{self._active_jobs}/{job_id}/job_pid") as file:
                return adapter.process_status(int(file.read()))["State"].startswith("T")
        except (OSError, ValueError):
            return False

    def _values(self, name: str) -> Set[str]:
        # The file also holds the job's arguments, in which a newline could forge a line.
        return {line.partition("=")[2] for line in self.lines("config")
                if line.startswith(f"{name}=")}

    def _share(self) -> Facts:
        slots = int(self.setting("host_slots"))
        # The spool has neither time limit nor reservation. A job can do without both.
        record = self._ask_master("qstat", "-j", self.job_id.split(".")[0])
        limit = re.search(r"^hard[ _]resource_list:.*?\bh_rt=([0-9:]+)", record, re.MULTILINE)
        reservation = re.search(r"^ar_id:\s*([0-9]+)", record, re.MULTILINE)
        share: Facts = dict(
            uid=self.uid, slots=1 if ONE_TASK_PE in self._values("pe") else slots, counted=slots,
            gpus=self._gpus(),
            walltime=seconds(limit.group(1)) if limit else None,
            reservation=f"ar{reservation.group(1)}" if reservation else None)
        # Open Cluster Scheduler 9.1 writes the second in place of the first.
        is_older, is_newer = self._values("binding"), self._values("binding_cpuset")
        if is_older and is_newer:
            raise Fault("the job's spool has both binding and binding_cpuset")
        share.update(self._schedulers_choice() if is_newer else self._users_choice())
        return share

    def _gpus(self) -> Optional[str]:
        """From resource maps with "gpu" in their names, or from a site's earlier prolog."""
        maps = [ids for name, ids in self._variables.items()
                if re.fullmatch(r"SGE_HGR_.*(?i:gpu).*", name)]
        return (adapter.gpu_names(" ".join(maps))
                or adapter.gpu_names(self._variables.get("CUDA_VISIBLE_DEVICES", "")))

    def _users_choice(self) -> Facts:
        """With qsub -binding, the shepherd has already bound itself."""
        if not self.setting("binding").startswith(("linear", "striding", "explicit")):
            return {}
        return {"cpus": adapter.process_status(self.pid)["Cpus_allowed_list"], "user_chose": True}

    def _schedulers_choice(self) -> Facts:
        # Under systemd the job will move to a scope, by which the scheduler tracks it.
        facts: Facts = {"mask_only": "1" in self._values("enable_systemd")}
        cpus = cpus_of_mask(self.setting("binding_cpuset"))
        if cpus:
            instance = self.setting("binding_instance")
            facts.update(cpus=cpus, counted=None,
                         binstance=instance if instance in ("env", "pe") else None)
        return facts

    def _record(self, summary: str) -> None:
        """Puts this host's binding in the job's context. An array has one for all its tasks."""
        if self._variables.get("SGE_TASK_ID", "undefined") != "undefined":
            return
        # Every task of a parallel job comes here, and the master need hear it only once.
        mark = f"{self._active_jobs}/{self.job_id}/bindd_record"
        with contextlib.suppress(OSError), open(mark, "a+") as said:
            said.seek(0)
            if said.readlines()[-1:] != [f"{summary}\n"]:
                print(summary, file=said, flush=True)
                entry = f"bindd_{adapter.host_name()}={summary.replace(',', ';')}"
                self._ask_master("qalter", "-ac", entry, self.job_id.split(".")[0])

    def _ask_master(self, program: str, *arguments: str) -> str:
        """Nothing, if it does not answer this host."""
        try:
            # The shepherd's own environment is the execution daemon's, and names the cell.
            return subprocess.check_output(
                [os.path.join(os.path.dirname(self._program), program), *arguments],
                stderr=subprocess.DEVNULL, env=adapter.process_environment(self.pid),
                timeout=adapter.timeout()).decode(errors="replace")
        except (OSError, subprocess.SubprocessError):
            return ""


def cpus_of_mask(mask: str) -> str:
    """hwloc's masks are in words of 32 bits, and leave out zeros: 0x1,,0x3 is 0,1,64."""
    if not re.fullmatch(r"0x[0-9a-f]+(,(0x[0-9a-f]+)?)*", mask):
        return ""
    bits = 0
    for word in mask.split(","):
        bits = bits << 32 | int(word or "0", 16)
    return ",".join(str(cpu) for cpu in range(bits.bit_length()) if bits >> cpu & 1)


def seconds(limit: str) -> int:
    """Grid Engine's times may leave out zeros: 1::30 is an hour and thirty seconds."""
    total = 0
    for part in limit.split(":"):
        total = total * 60 + int(part or 0)
    return total
