"""The queuejob hook and what the hosts publish for it, under a stand-in for PBS."""

import pytest

from support.adapters import write_script
from support.pbs_mom import Mom, pbs_job

HOST = "NSXCCCCXCCCC"


@pytest.fixture
def mom(sandbox):
    return Mom(sandbox.agent(topology=HOST))


def vnode(mom, **more):
    return {**mom.fire("exechost_startup")["available"], "ncpus": 8, **more}


def changes(mom, vnodes, queue="", default_chunk=None, **resources):
    did = mom.submit(vnodes, queue, default_chunk, **resources)
    assert did["accepted"], did
    return {name: value for name, value in did["resources"].items()
            if value != str(resources.get(name))}


def test_a_request_sizes_the_job_and_its_shape_becomes_a_requirement(mom):
    vnodes = {"node1": vnode(mom)}
    for resources, expected in [
        (dict(ncpus=2), {}),
        (dict(binding="bamount=0"), {}),
        (dict(binding="bunit=X", nodes="1:ppn=2"), {}),
        (dict(binding="bunit=X", queue="R12"), {}),
        (dict(binding="bunit=X", mem="1gb"), {"ncpus": "4", "bindd_free_x": "1"}),
        (dict(binding="bunit=X;bamount=all"), {"ncpus": "8", "bindd_free_x": "1"}),
        (dict(binding="bamount=all;bwithin=X", ncpus=4),
         {"bindd_free_c": "1", "bindd_free_c_in_x": "1"}),
        (dict(binding="cores=4;bwithin=l3"),
         {"ncpus": "4", "bindd_free_c": "4", "bindd_free_c_in_x": "4"}),
        (dict(binding="bunit=X", ncpus=6, bindd_free_x=2), {}),
        (dict(binding="bamount=2", select="ncpus=2:mpiprocs=3"), "mpiprocs=3:ncpus=6"),
        (dict(binding=' "bamount=3,bwithin=X" ', select='1:own="a:b+c"'),
         '1:own="a:b+c":ncpus=3:bindd_free_c=3:bindd_free_c_in_x=3'),
        (dict(binding="bunit=X", select="1", default_chunk={"ncpus": 6}), "1:bindd_free_x=1"),
        (dict(binding="bunit=X", select="5:mem=1gb+1:ncpus=0"),
         "5:mem=1gb:ncpus=4:bindd_free_x=2+1:ncpus=0"),
        (dict(binding="bunit=X", select="5", place="scatter:excl"), "5:ncpus=4:bindd_free_x=1"),
        (dict(binding="bunit=X;btype=host", select="2", place="pack"), "2:ncpus=2:bindd_free_x=1"),
    ]:
        expected = {"select": expected} if isinstance(expected, str) else expected
        assert changes(mom, vnodes, **resources) == expected, resources


@pytest.mark.parametrize("counts, cache, threads", [("core", "2", "2"), ("thread", "4", "3")])
def test_a_job_is_sized_in_what_its_hosts_count(sandbox, counts, cache, threads):
    mom = Mom(sandbox.agent(topology="SXCTTCTTXCTTCTT", config={"scheduler_cpu": counts}))
    vnodes = {"node1": vnode(mom)}
    assert changes(mom, vnodes, binding="bunit=X")["ncpus"] == cache
    assert changes(mom, vnodes, binding="bunit=T;bamount=3") == {"ncpus": threads}


def test_a_job_is_sized_for_the_hosts_that_it_may_get(mom):
    large = Mom(mom.agent.sandbox.agent(topology="SXCCCCCC"), "node2")
    vnodes = {"node1": vnode(mom, queue="small"), "node2": vnode(large)}
    assert changes(mom, vnodes, binding="bunit=X")["ncpus"] == "6"
    assert changes(mom, vnodes, binding="bunit=X", queue="small")["ncpus"] == "4"
    assert changes(mom, vnodes, binding="bunit=X", host="node1.example.org")["ncpus"] == "4"


def test_a_job_that_too_few_large_hosts_could_hold_is_kept_to_the_small_ones(mom):
    large = Mom(mom.agent.sandbox.agent(topology="S" + "C" * 12), "large")
    vnodes = {"large": vnode(large), **{f"node{n}": vnode(mom) for n in range(3)}}
    small = vnodes["node1"]["bindd_idle"]
    for select, place, expected in [
        ("1", "scatter", "1:ncpus=12:bindd_free_s=1"),
        ("3", "scatter", f'3:ncpus=8:bindd_free_s=1:bindd_idle="{small}"'),
        ("2", "free", f'2:ncpus=8:bindd_free_s=1:bindd_idle="{small}"'),
    ]:
        assert changes(mom, vnodes, binding="bunit=S", select=select, place=place) == {
            "select": expected}


def test_cores_are_no_requirement_where_some_may_be_efficiency_cores(sandbox):
    mom = Mom(sandbox.agent(topology="SXCCEEEE"))
    assert changes(mom, {"node1": vnode(mom)}, binding="cores=4;bwithin=l3") == {"ncpus": "4"}


def test_another_queues_vnode_does_not_size_a_job(mom):
    large = Mom(mom.agent.sandbox.agent(topology="SXCCCCCC"), "node2")
    tied = {"node2": vnode(large, queue="large")}
    vnodes = {"node1": vnode(mom), **tied}
    assert changes(mom, vnodes, binding="bunit=X", queue="workq")["ncpus"] == "4"
    assert changes(mom, vnodes, binding="bunit=X", queue="large")["ncpus"] == "6"
    assert changes(mom, tied, binding="bunit=X", queue="routing")["ncpus"] == "6"
    assert changes(mom, vnodes, binding="bamount=5;bwithin=X", queue="routing") == {}


def test_what_no_host_could_meet_is_rejected_only_if_every_host_is_known(mom):
    known = {"node1": vnode(mom)}
    for resources, reason in [
        (dict(binding="bamount=5;bwithin=X"), "5 cores in one L3 cache, and the most that a host"),
        (dict(binding="bunit=X", select="3", place="pack"), "3 L3 caches in one host"),
        (dict(binding="bsort=Q"), "-bsort: 'Q' is not one of"),
    ]:
        assert reason in mom.submit(known, **resources)["message"]
    assert changes(mom, known | {"node2": {"ncpus": 8}}, binding="bamount=5;bwithin=X") == {}
    assert changes(mom, known, binding="bpolicy=known_to_the_hosts") == {}


def test_a_fault_lets_the_job_through_unchanged(mom):
    vnodes = {"node1": vnode(mom)}
    assert changes(mom, vnodes, binding="bunit=X", select="1+ncpus=many") == {}
    write_script(mom.home / "bindctl", "echo nonsense")
    assert changes(mom, vnodes, binding="bunit=X") == {}
    (mom.home / "bindd_fit.py").unlink()
    assert changes(mom, vnodes, binding="bunit=X") == {}


def test_a_host_publishes_every_measure_and_withdraws_without_its_agent(mom):
    mom.agent.ctl("acquire", "-job", "other", "-cpus", "0,4-5")
    available = mom.agent.call("Fit")["available"]
    published = vnode(mom)
    assert {name: published[f"bindd_free_{name.lower()}"] for name in available} == available
    mom.agent.config.write_text('{"adapters": {"timeout": 0.1}}')
    mom.agent.stop()
    assert set(mom.fire("exechost_startup")["available"].values()) == {0}


def test_a_host_that_only_observes_keeps_no_job_away(sandbox):
    mom = Mom(sandbox.agent(topology=HOST, config={"observe": True}))
    mom.agent.ctl("acquire", "-job", "other", "-bamount", 8)
    assert vnode(mom)["bindd_free_x"] == 2
    assert changes(mom, {"node1": vnode(mom)}, binding="bunit=X;bamount=9") == {}


def test_a_lost_race_does_not_count_and_corrects_what_was_published(mom):
    mom.agent.ctl("acquire", "-job", "other", "-cpus", "0,4")
    job = pbs_job(1, "bunit=X", ncpus=4, run_count=4, schedselect="1:ncpus=4:bindd_free_x=1")
    did = mom.fire("execjob_begin", job=job)
    assert (did["accepted"], did["hold"], did["run_count"]) == (False, None, 3)
    assert did["available"]["bindd_free_x"] == 0

    # This is the hundredth time, as under a scheduler that ignores the resource.
    (mom.home / "mom_priv/bindd-lost-races/1.server").write_text("." * 100)
    assert mom.fire("execjob_begin", job=job)["hold"] == "u"


def test_a_refusal_that_the_requirement_could_not_foresee_counts(mom):
    mom.agent.ctl("acquire", "-job", "other", "-cpus", "0")
    job = pbs_job(1, "bunit=X;allowed=0-3", ncpus=4, schedselect="1:ncpus=4:bindd_free_x=1")
    assert (mom.begin(job)[0], job["run_count"]) == ("held", 4)


@pytest.mark.parametrize("event", ["execjob_end", "execjob_postsuspend"])
def test_what_a_job_gives_up_is_published_at_once(mom, event):
    job = pbs_job(1, "bunit=X", ncpus=4, schedselect="1:ncpus=4:bindd_free_x=1")
    assert mom.begin(job)[1]["available"]["bindd_free_x"] == 1
    assert mom.fire(event, job=job)["available"]["bindd_free_x"] == 2
