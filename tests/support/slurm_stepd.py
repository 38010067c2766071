"""The real SPANK plugin in spank_host.cc, which stands in for Slurm's step daemon."""

from support.harness import BUILD, REPORT_AND_STAY, require

PLUGIN = BUILD / "plugins/slurm/spank_bindd.so"


class StepDaemon:
    def __init__(self, agent, request="", requeues=0):
        require(PLUGIN.exists(), "built without Slurm's headers")
        self.agent = agent
        self.records = agent.sandbox.directory / "records"
        self.variables = {"SLURMD_NODENAME": "node1", "SLURM_JOB_CPUS_PER_NODE": 1,
                          "SPANK_BINDD_REQUEST": request, "SLURM_JOB_RESTART_COUNT": requeues}

    def run(self, role, *command, expect=0):
        return self.agent.sandbox.run(
            [BUILD / "tests/spank_host", PLUGIN, f"socket={self.agent.socket}",
             f"config={self.agent.config}", f"state_dir={self.records}", "--", role, *command],
            env=self.variables, expect=expect)

    def start_job(self, roles=("prolog", "extern")):
        """What the plugin asked of slurmctld."""
        return "".join(self.run(role).stdout for role in roles).splitlines()

    def script(self, expect=0):
        return self.run("batch", *REPORT_AND_STAY, expect=expect)
