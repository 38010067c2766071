"""What root may believe about a Grid Engine job: its shepherd, and the shepherd's spool directory.

Nothing here comes from the caller's environment, which belongs to the job's user.
"""

import os
import pwd
import re
import subprocess
from typing import Dict, List, Optional

import bindd_adapter as adapter
from bindd_adapter import Failure, Job

SOURCE = "gridengine"
# The job's GPUs, from a resource map or from a site's earlier prolog.
GPU_VARIABLES = ("SGE_HGR_gpu", "SGE_HGR_GPU", "CUDA_VISIBLE_DEVICES")


class Shepherd:
    """The sge_shepherd of a job, or of one task of a parallel job."""

    def __init__(self, pid: int, program: str) -> None:
        self.pid = pid
        self._program = program
        self.spool = os.readlink(f"/proc/{pid}/cwd")
        name = re.search(r"/active_jobs/([0-9]+\.[0-9]+)(/[^/]+)?$", self.spool)
        if not name:
            raise Failure(adapter.NOT_PERMITTED, f"{self.spool} is no job's spool directory")
        self.job_id = name.group(1)
        self.uid = pwd.getpwnam(self.setting("job_owner")).pw_uid
        pairs = (line.partition("=") for line in self.lines("environment"))
        self._variables = {name: value for name, _, value in pairs}
        self.request = self._variables.get(adapter.REQUEST_VARIABLE, "").strip()

    @classmethod
    def above(cls, pid: int) -> "Shepherd":
        """The nearest ancestor that root started, if that is a shepherd. No user can fake one."""
        while pid > 1:
            pid = int(adapter.process_status(pid)["PPid"])
            if pid and adapter.process_status(pid)["Uid"].split()[0] == "0":
                program = os.readlink(f"/proc/{pid}/exe")
                if re.search(r"/sge_shepherd( \(deleted\))?$", program):
                    return cls(pid, program)
        raise Failure(adapter.NOT_PERMITTED, "the caller is not part of a Grid Engine job")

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
        # The file also holds the job's arguments, in which a newline could forge a line.
        values = {line.partition("=")[2] for line in self.lines("config")
                  if line.startswith(f"{name}=")}
        if len(values) != 1:
            raise Failure(adapter.INVALID, f"the job's spool has {len(values)} values of {name}")
        return values.pop()

    def job(self, timeout: float) -> Job:
        slots = int(self.setting("host_slots"))
        record = self._query(timeout)
        limit = re.search(r"^hard resource_list:.*?\bh_rt=([0-9:]+)", record, re.MULTILINE)
        reservation = re.search(r"^ar_id:\s*([0-9]+)", record, re.MULTILINE)
        gpus = next(filter(None, map(self._variables.get, GPU_VARIABLES)), "")
        return Job(
            id=self.job_id, uid=self.uid, request=self.request, slots=slots, counted=slots,
            walltime=seconds(limit.group(1)) if limit else None, gpus=adapter.gpu_names(gpus),
            reservation=f"ar{reservation.group(1)}" if reservation else None,
            cpus=self._chosen_cpus())

    def set_variables(self, variables: Dict[str, str]) -> None:
        """The shepherd reads this file anew for each program that it starts."""
        replaced = {*adapter.STALE_VARIABLES, *variables}
        kept = [line for line in self.lines("environment") if line.split("=")[0] not in replaced]
        self.rewrite("environment", kept + [f"{name}={value}" for name, value in variables.items()])

    def _chosen_cpus(self) -> Optional[str]:
        """With qsub -binding, the shepherd has already bound itself to Grid Engine's choice."""
        if not self.setting("binding").startswith(("linear", "striding", "explicit")):
            return None
        return adapter.process_status(self.pid)["Cpus_allowed_list"]

    def _query(self, timeout: float) -> str:
        """The spool has neither time limit nor reservation. A job can do without both."""
        qstat = os.path.join(os.path.dirname(self._program), "qstat")
        try:
            # The shepherd's own environment is the execution daemon's, and names the cell.
            return subprocess.check_output(
                [qstat, "-j", self.job_id.split(".")[0]], stderr=subprocess.DEVNULL,
                env=adapter.process_environment(self.pid), timeout=timeout).decode(errors="replace")
        except (OSError, subprocess.SubprocessError):
            return ""


def seconds(limit: str) -> str:
    """Grid Engine's times may leave out zeros: 1::30 is an hour and thirty seconds."""
    total = 0
    for part in limit.split(":"):
        total = total * 60 + int(part or 0)
    return str(total)
