"""A stand-in for sge_shepherd, its spool and qstat, as three descendants of Grid Engine have them.

Those of Open Cluster Scheduler follow its exec_job.cc and ocs_client_job.cc, in 9.0.13 and 9.1.4.
"""

import os
import shutil

from support.adapters import install_adapters, write_script
from support.harness import REPORT_AND_STAY, needs_root

# What the spool says of a job that the scheduler does not bind, and qstat's name for its limits.
RELEASES = {
    "8.1.9": ({"binding": "no_job_binding"}, "hard resource_list:"),
    "9.0": ({"binding": "nullptr"}, "hard_resource_list:"),
    "9.1": ({"binding_instance": "NONE", "binding_to_use": "NONE", "binding_cpuset": "0x0",
             "enable_systemd": 0}, "hard_resource_list:"),
}
# The shepherd runs the prolog, and then the job with the spool's variables, in a child.
SCRIPT = """"$0/gridengine-prolog" || exit
while IFS= read -r variable; do export "$variable"; done <environment
SGE_STARTER_SHELL_START_MODE=unix_behavior "$0/starter" "$@"
exit"""


class Shepherd:
    """That of job 7, which has one slot."""

    def __init__(self, agent, release="8.1.9"):
        needs_root()
        self.agent = agent
        self.home = install_adapters(agent)
        self.spool = agent.directory / "active_jobs/7.1"
        self.spool.mkdir(parents=True)
        self.settings, limits = RELEASES[release]
        shutil.copy("/bin/sh", self.home / "sge_shepherd")
        write_script(self.home / "qstat", f"echo 'job_number:  7'; echo '{limits}  h_rt=1200,a=b'")

    def write_spool(self, variables, arguments="", **settings):
        config = {"job_owner": "root", "host": os.uname().nodename, "host_slots": 1,
                  "script_file": "job.sh", **self.settings, **settings, "job_arg0": arguments}
        for name, pairs in (("config", config),
                            ("environment", {"SGE_JOB_SPOOL_DIR": self.spool, **variables})):
            (self.spool / name).write_text("".join(f"{k}={v}\n" for k, v in pairs.items()))

    def variables(self):
        lines = (self.spool / "environment").read_text().splitlines()
        return dict(line.split("=", 1) for line in lines)

    def launch(self):
        """A live shepherd, whose job prints its CPUs."""
        command = [self.home / "sge_shepherd", "-c", SCRIPT, self.home, *REPORT_AND_STAY]
        return self.agent.sandbox.launch(command, cwd=self.spool)
