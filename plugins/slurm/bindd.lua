-- Release 0.1 steered jobs with this module. slurmctld does not start if job_submit.lua loads a
-- file that is missing, or leaves either of its two functions undefined. So the module stays for
-- sites that still load it, and changes no job.
local function accept() return slurm.SUCCESS end

return {
  steer = function()
    slurm.log_info("bindd: %s", "steering is gone; take bindd's two lines out of job_submit.lua")
    slurm_job_submit = slurm_job_submit or accept
    slurm_job_modify = slurm_job_modify or accept
  end,
}
