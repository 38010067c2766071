-- Slurm may be built with any Lua from 5.1 on.
std = "min"
read_globals = {"slurm"}
globals = {"slurm_job_submit", "slurm_job_modify"}
