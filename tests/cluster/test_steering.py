"""Steering under a real Slurm: three nodes of two sockets, each with two L3s of four cores."""

import json
import re
import time
from pathlib import Path

import pytest

from slurm_cluster import ETC, LIBEXEC, WORK, Cluster, Setup, Shape, cpu_set, run

SURVEY = Path("/var/lib/bindd-slurm/survey")
A_CORE_OF_EACH_CACHE = "0,4,8,12"


@pytest.fixture(scope="module")
def started():
    setup = Setup(node_options="Features=site", plugin_options="record=all",
                  publisher_options="--interval 0.1 --check 2")
    with Cluster(Shape(nodes=3, sockets=2, caches=2, cores=4), setup) as cluster:
        yield cluster


@pytest.fixture
def cluster(started):
    yield started
    run("scancel", "--me")
    started.wait_until(lambda: not run("squeue", "-h"), "the jobs to end")
    if "=other" in run("scontrol", "show", "reservation"):
        run("scontrol", "delete", "ReservationName=other")
    for node in started.nodes:
        node.ctl("release", "-job", "other")
    started.wait_until(lambda: not started.grants(), "the nodes to be free")
    started.settle()
    started.survey()
    started.wait_until(lambda: "unk" not in run("sinfo", "-hNo%t"), "a new controller's nodes")
    assert set(run("sinfo", "-hNo%t").split()) <= {"idle", "plnd"}


def hold(cluster, node, cpus):
    """As work outside Slurm would, so that only the publisher can tell Slurm of it."""
    free = node.available("C")
    node.ctl("acquire", "-job", "other", "-cpus", cpus)
    cluster.wait_until(lambda: node.available("C") < free, "the agent")


def fragment(cluster, nodes):
    for node in nodes:
        hold(cluster, node, A_CORE_OF_EACH_CACHE)
    cluster.settle()


def start_of(cluster, job):
    return cluster.wait_until(lambda: cluster.grants().get(job), f"job {job}")


def wait_for_reason(cluster, job, reason):
    cluster.wait_until(lambda: cluster.job(job)["Reason"] == reason, reason)


def extra_of(node):
    return json.loads(re.search(r"Extra=(.*)", run("scontrol", "show", "node", node.name))[1])


def features_of(node):
    return run("sinfo", "-h", f"-n{node.name}", "-o%b").strip().split(",")


def test_a_request_sizes_its_job_and_takes_it_to_the_node_that_fits(cluster):
    fragment(cluster, cluster.nodes[:2])
    job = cluster.submit("--bunit=S")
    node, cpus = start_of(cluster, job)
    assert (node.name, cpus) == ("n3", set(range(8)))
    assert [cluster.job(job)[key] for key in ("NumCPUs", "Restarts")] == ["8", "0"]


@pytest.mark.parametrize("options, cpus", [
    ("--bunit=X", 4), ("--bunit=X -c2", 4), ("--bunit=X -N1 -n3", 12),
    ("--bunit=X --bamount=2 --btype=host -N1 -n4", 8), ("--binding=bamount=3,slots=2", 6),
    ("--binding=cores=3", 3)])
def test_slurm_counts_what_the_binding_holds(cluster, options, cpus):
    job = cluster.submit(*options.split())
    assert len(start_of(cluster, job)[1]) == int(cluster.job(job)["NumCPUs"]) == cpus


def add_kind(idle):
    SURVEY.write_text(SURVEY.read_text() + f"kind main other {idle}\n")


@pytest.mark.parametrize("other, tasks, least", [
    ("C=96x1 X=24x4", 8, 4), ("C=8x1 X=2x4", 6, 2), ("C=16x1 X=4x4", 4, 3)])
def test_a_requirement_keeps_no_job_from_the_smallest_node(cluster, other, tasks, least):
    add_kind(other)
    job = cluster.submit("--bunit=X", "-N2", f"-n{tasks}")
    assert cluster.job(job)["Extra"] == f"bindd_X>={least}"
    start_of(cluster, job)


def reserve(name, nodes):
    run("scontrol", "create", "reservation", f"ReservationName={name}", f"Nodes={nodes}",
        "StartTime=now", "Duration=60", "Users=root")


def test_a_job_draws_on_the_agents_reservation_though_nothing_is_available(cluster):
    node = cluster.nodes[0]
    node.ctl("reserve", "-job", "other", "-bunit", "S", "-bamount", 2, "-from", "now",
             "-until", "+1h")
    cluster.wait_until(lambda: extra_of(node)["bindd_X"] == 0, "the publisher")
    reserve("other", "n1")
    job = cluster.submit("--bunit=X", "--reservation=other")
    assert "Extra" not in cluster.job(job)
    [drawn] = cluster.wait_until(
        lambda: [grant for grant in node.status["jobs"] if grant["job"] == job], "the job")
    assert (drawn["parent"], len(cpu_set(drawn["cpus"]))) == ("other", 4)


def test_a_job_that_lists_a_full_node_waits_for_it_and_is_not_held(cluster):
    full = cluster.submit("--bunit=S", "--bamount=2", "-wn1")
    start_of(cluster, full)
    cluster.settle()
    job = cluster.submit("--bunit=X", "-wn1")
    cluster.wait_until(lambda: cluster.job(job)["Reason"] != "None", "Slurm's verdict")
    assert cluster.job(job)["Reason"] == "Resources"
    run("scancel", full)
    start_of(cluster, job)


def test_cores_in_one_cache_are_a_requirement_unless_some_may_be_efficiency_cores(cluster):
    def extra():
        return cluster.job(cluster.submit("--binding=cores=4,bwithin=l3", "--hold")).get("Extra")

    assert extra() == "bindd_C>=4&bindd_C_in_X>=4"
    add_kind("C=2x1 E=8x1 C_in_X=2x0 E_in_X=8x0")
    assert extra() is None


def test_a_step_runs_in_a_job_that_was_sized(cluster):
    for command in ["srun", "--bunit=X"], ["salloc", "--bunit=X", "srun"]:
        assert len(cpu_set(run(*command, "printenv", "BINDD_CPUS"))) == 4


@pytest.mark.parametrize("options, reason", [
    ("--bunit=S --bamount=3", "needs 3 sockets in one node, and the most that .* is 2"),
    ("--bunit=X -N1 -n5", "needs 5 L3 caches"),
    ("--binding=bamount=5,bwithin=X", "needs 5 cores in one L3 cache"),
    ("--binding=cores=5,bwithin=l3", "needs 5 cores in one L3 cache"),
    ("--bunit=E", "needs 1 efficiency core")])
def test_a_request_that_no_node_could_meet_is_rejected_with_the_reason(cluster, options, reason):
    with pytest.raises(RuntimeError, match=reason):
        cluster.submit(*options.split())


def test_a_preference_avoids_a_split_but_yields_to_constraints_and_to_room(cluster):
    first, second, third = cluster.nodes
    fragment(cluster, [first, second])
    assert start_of(cluster, cluster.submit("-c4"))[0] is third
    assert start_of(cluster, cluster.submit("-c4", "--exclude=n3"))[0] is not third
    run("scontrol", "update", "NodeName=n2", "AvailableFeatures=site,odd",
        "ActiveFeatures=site,odd")
    assert start_of(cluster, cluster.submit("-c4", "--constraint=odd"))[0] is second

    changed = cluster.submit("-c4", "--constraint=site", "--hold")
    assert cluster.job(changed)["Prefer"] == "site&bindd_fit4"
    run("scontrol", "update", f"JobId={changed}", "Features=odd")
    run("scontrol", "release", changed)
    assert start_of(cluster, changed)[0] is second


def test_the_sites_own_keys_stay_and_count(cluster):
    node = cluster.nodes[1]
    run("scontrol", "update", "NodeName=n2", 'Extra={"rack": "a|b", "row": 2}')
    assert start_of(cluster, cluster.submit("--bunit=X", "--extra=row=2|row=3"))[0] is node
    cluster.settle()
    assert {"rack": "a|b", "row": 2, "bindd_X": 3}.items() <= extra_of(node).items()
    assert "site" in features_of(node)


def test_more_room_in_a_socket_is_published_though_nothing_else_changed(cluster):
    node = cluster.nodes[0]
    hold(cluster, node, "0,4,8,9,10,11,12,13,14,15")
    node.ctl("acquire", "-job", "brief", "-cpus", "5")
    cluster.wait_until(lambda: extra_of(node)["bindd_C_in_S"] == 5, "less room")
    node.ctl("release", "-job", "brief")
    cluster.wait_until(lambda: extra_of(node)["bindd_C_in_S"] == 6, "more room")


def test_a_fault_in_the_module_lets_the_job_through_unchanged(cluster):
    SURVEY.write_text("requirements yes\nkind \n")
    job = cluster.job(cluster.submit("--bunit=X", "--hold"))
    assert (job["CPUs/Task"], job.get("Extra")) == ("1", None)
    assert "the job is left as it is" in (WORK / "slurmctld.log").read_text()


def test_a_users_text_reaches_no_shell(cluster):
    cluster.submit("--hold", f"--binding=bpolicy=x'$(touch${{IFS}}{WORK}/ran)'")
    assert "a job is not steered" in (WORK / "slurmctld.log").read_text()
    assert not (WORK / "ran").exists()


def test_a_job_that_loses_a_race_starts_elsewhere_without_slurms_two_minutes(cluster):
    first, second, third = cluster.nodes
    hold(cluster, first, "0,4,8")
    fragment(cluster, [second, third])
    array = cluster.submit("--bunit=X", "--array=1-2")  # one pass starts both

    def losers():
        tasks = map(cluster.job, (f"{array}_1", f"{array}_2"))
        return [task for task in tasks if task["Restarts"] == "1" and task["JobState"] == "PENDING"]

    loser = cluster.wait_until(losers, "a loser")[0]
    third.ctl("release", "-job", "other")
    assert start_of(cluster, loser["JobId"])[0] is third
    assert "bindd_name!=n1" in loser["Extra"]
    assert "setting begin" in (WORK / "slurmctld.log").read_text()


def test_lost_races_are_not_counted_and_a_job_returns_once_the_node_has_news(cluster):
    for node in cluster.nodes:
        node.publisher.kill()
        hold(cluster, node, A_CORE_OF_EACH_CACHE)
    job = cluster.submit("--bunit=X", "--hold")
    cluster.wait_until(lambda: all(extra_of(node)["bindd_time"] < time.time() - 2
                                   for node in cluster.nodes), "the answers to be old")
    run("scontrol", "release", job)

    def is_at(key, value):
        cluster.hasten()  # in place of the publishers
        return cluster.job(job)[key] == value

    cluster.wait_until(lambda: is_at("Restarts", "3"), "a refusal from each node")
    cluster.wait_until(lambda: is_at("Reason", "Constraints"), "the job to wait")
    first = cluster.nodes[0]
    run("scontrol", "update", "NodeName=n1",
        "Extra=" + json.dumps(extra_of(first) | {"bindd_time": int(time.time()) - 2}))
    cluster.wait_until(lambda: is_at("Restarts", "4"), "a fourth refusal")
    assert "the job is requeued" in cluster.job(job)["AdminComment"]
    first.ctl("release", "-job", "other")
    for node in cluster.nodes:
        node.start_publisher()
    cluster.wait_until(lambda: is_at("JobState", "RUNNING"), "the job")
    assert start_of(cluster, job)[0] is first


def test_a_socket_is_cleared_amid_a_stream_of_small_jobs(cluster):
    def small():
        return cluster.allocate("--bstrategy=pack", "--time=10")

    stream = [small() for _ in range(48)]
    cluster.wait_until(lambda: len(cluster.grants()) == 48, "a full cluster")
    grants = cluster.grants()
    # Half of each socket stays busy, so Slurm always counts room for the large job.
    stream = [job for job in stream if min(grants[job][1]) % 2 == 0]
    run("scancel", *(grants.keys() - set(stream)))
    cluster.wait_until(lambda: len(cluster.grants()) == 24, "a fragmented cluster")
    cluster.settle()
    large = cluster.submit("--bunit=S")
    wait_for_reason(cluster, large, "Constraints")

    cluster.survey("--start-within=5")
    kept = re.search(r"Nodes=(\w+)", run("scontrol", "show", "reservation"))[1]
    for job in (job for job in stream if grants[job][0].name == kept):
        assert start_of(cluster, small())[0].name != kept
        run("scancel", job)
    cluster.wait_until(lambda: cluster.survey("--start-within=5") or large in cluster.grants(),
                       "the large job")
    assert cluster.grants()[large][0].name == kept
    assert "bindd" not in run("scontrol", "show", "reservation")


def test_no_node_is_reserved_whose_shape_is_held_outside_slurm(cluster):
    def reserved():
        cluster.survey("--start-within=5")
        return re.findall(r"\bNodes=(\w+)", run("scontrol", "show", "reservation"))

    fragment(cluster, cluster.nodes)
    sooner, later = cluster.allocate("-wn2", "--time=10"), cluster.allocate("-wn3", "--time=20")
    for job in sooner, later:
        start_of(cluster, job)
    wait_for_reason(cluster, cluster.submit("--bunit=S"), "Constraints")
    assert reserved() == reserved() == ["n2"]
    for job, node, expected in (sooner, "n2", ["n3"]), (later, "n3", []):
        run("scancel", job)
        cluster.wait_until(lambda: not run("squeue", "-h", f"-w{node}"), "the job to end")
        assert reserved() == expected


@pytest.mark.parametrize("options", ["", "--extra=(tier>=1&tier<3)|tier=7"])
def test_an_idle_node_that_a_job_cannot_use_keeps_no_other_from_being_reserved(cluster, options):
    fragment(cluster, cluster.nodes[:2])
    for node, tier in zip(cluster.nodes, (2, 1, 3)):
        run("scontrol", "update", f"NodeName={node.name}",
            "Extra=" + json.dumps(extra_of(node) | {"tier": tier}))
    start_of(cluster, cluster.allocate("-wn2", "--time=10"))
    if not options:
        reserve("other", "n3")
    job = cluster.submit("--bunit=S", *options.split())
    wait_for_reason(cluster, job, "Constraints")
    for _ in "made", "kept":
        cluster.survey("--start-within=5")
        assert " Nodes=n2 " in run("scontrol", "show", "reservation", f"bindd_for_{job}")
    run("scontrol", "update", "NodeName=n3", "Extra={}")
    cluster.wait_until(lambda: "bindd_X" in extra_of(cluster.nodes[2]), "the publisher")


def test_each_node_puts_its_request_and_cpus_on_the_jobs_record(cluster):
    hold(cluster, cluster.nodes[1], "0")
    job = cluster.submit("--bunit=X", "-N3")
    cluster.wait_until(lambda: cluster.job(job).get("AdminComment", "").count("CPUs") == 3, "all")
    assert sorted(cluster.job(job)["AdminComment"].removeprefix("bindd: ").split("; ")) == [
        "n1 bunit=X CPUs 0-3 run 1", "n2 bunit=X CPUs 4-7 run 1", "n3 bunit=X CPUs 0-3 run 1"]


def test_no_job_is_lost_when_an_agent_a_publisher_or_the_controller_is_killed(cluster):
    first, second, _ = cluster.nodes
    running = [cluster.submit("--bunit=S") for _ in range(6)]
    waiting = [cluster.submit("--bunit=X") for _ in range(6)]
    cluster.wait_until(lambda: set(running) <= cluster.grants().keys(), "a full cluster")

    first.agent.kill()
    cluster.wait_until(lambda: "bindd_X" not in extra_of(first), "the withdrawal")
    first.start_agent()
    second.publisher.kill()
    second.start_publisher()
    run("scontrol", "reconfigure")  # which saves the state, as Slurm does only now and then
    cluster.controller.kill()
    cluster.controller.wait()
    cluster.start_controller()

    kept = running[:3]
    run("scancel", *running[3:])
    cluster.wait_until(lambda: set(kept + waiting) == cluster.grants().keys(), "the waiting jobs")
    assert {cluster.job(job)["Restarts"] for job in kept} == {"0"}


def test_a_publisher_follows_a_change_of_slurm_conf(cluster):
    node, conf = cluster.nodes[0], ETC / "slurm.conf"
    text = conf.read_text()
    conf.write_text(text.replace(",ignore_prefer_validation", ""))
    run("scontrol", "reconfigure")
    node.publisher.kill()
    node.start_publisher()
    cluster.settle()
    assert features_of(node) == ["site"]
    conf.write_text(text)
    run("scontrol", "reconfigure")
    cluster.wait_until(lambda: "bindd_fit16" in features_of(node), "the features")


def test_features_come_back_after_a_reconfiguration_and_go_on_withdrawal(cluster):
    node = cluster.nodes[2]
    run("scontrol", "reconfigure")
    cluster.wait_until(lambda: "bindd_fit16" in features_of(node), "the features")
    node.publisher.kill()
    run(LIBEXEC / "slurm-publish", "--node=n3", "--withdraw")
    assert (features_of(node), list(extra_of(node))) == (["site"], ["bindd_idle"])
    node.start_publisher()
