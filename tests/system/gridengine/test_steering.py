"""With the submission verifier, as docs/gridengine.md sets it up.

Each host has one L3 cache of two cores for each of its sockets. node2's agent grants only one.
"""

import re

import pytest

from cluster import (USER, Job, as_user, edit_configuration, guide_commands, sh, wait_for)


def details(job):
    return sh(f"qstat -j {job.id}")


def steered(*arguments, **keywords):
    """A held job. In a slow guest the verifier may run out of time, and let one through."""
    def submit():
        job = Job(*arguments, "-h", host=None, **keywords)
        if "BINDD_REQUIREMENT" in details(job):
            return job
        sh(f"qdel {job.id}")
    return wait_for(submit, "a job that is steered")


@pytest.fixture(scope="module", autouse=True)
def verifier(running_cluster):
    for host in ("node1", "node2"):
        wait_for(lambda: "bindd_idle=T" in sh(f"qconf -se {host}"), f"the sensor of {host}")
    edit_configuration("-sconf global", "-Mconf", "global", qmaster_params="jsv_timeout=300")
    sh(guide_commands("Turning it on"))
    sh("qconf -as node2")  # Only a submit host may write to a job's context.
    yield
    sh("qconf -ds node2")
    edit_configuration("-sconf global", "-Mconf", "global", jsv_url="none")


def test_a_job_is_sized_and_skips_the_host_where_its_shape_does_not_fit(cluster):
    with cluster.node1_filled("0-1,4-5", bindd_free_x="0"):
        # node1 has slots and two free cores, and the soft request would send the job there.
        job = steered("report; echo slots=$NSLOTS; hold", "-l", "h_rt=0:20:0",
                      "-soft", "-l", "hostname=node1", "-hard",
                      "-v", "BASH_FUNC_f%%=() {\nBEGIN\n}", request="bunit=X")
        assert re.search(r"^hard resource_list: +h_rt=1200,bindd_free_x=1$", details(job), re.M)
        assert as_user("qalter", "-l", "h_rt=900,bindd_free_x=1", job.id).returncode == 0
        sh(f"qrls {job.id}")
        assert (job.cpus(), job.value("slots")) == ({4, 5, 6, 7}, "2")
        assert "node1" not in job.output()
        assert re.search(r"^context: +bindd_node2=\S*bunit=X \S+ CPUs 4-7$", details(job), re.M)
        job.finish()


def test_a_request_that_no_host_could_meet_is_rejected_with_the_reason(cluster):
    def rejection():
        done = as_user("qsub", "-h", "-v", "BINDD_REQUEST=bamount=3;bwithin=X", "-b", "y", "true")
        return done.returncode and done.stderr
    assert "needs 3 cores in one L3 cache, and the most that a host has is 2" in wait_for(
        rejection, "a rejection")
    sh(f"qdel -u {USER} || true")
