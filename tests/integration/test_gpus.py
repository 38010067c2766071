"""GPUs are held like CPUs, on described hosts."""

import collections
import os
import random
import signal

import pytest

from support.gpu_host import AMD, INTEL, write_gpu_host
from support.harness import BUILD, SHARED, finish, read_line, require, wait_until

CUDA = "CUDA_VISIBLE_DEVICES"


@pytest.fixture
def agent(sandbox):
    """CPUs 0-3 with gpu:0-3, and CPUs 4-7 with gpu:4-7."""
    return sandbox.agent(topology=write_gpu_host(sandbox.directory / "host.xml"))


def variables(agent, *flags, **options):
    lines = agent.ctl("run", *flags, "--", "env", **options).stdout.splitlines()
    return dict(line.split("=", 1) for line in lines if "=" in line)


def gpus(*numbers):
    return [f"gpu:{number}" for number in numbers]


def test_jobs_get_different_gpus_with_cores_near_them_and_wait_for_more(agent):
    train = ["run", "-bgpus", 3, "-cores", 2, "-wait", "--", "sh", "-c",
             f"echo ${CUDA} $BINDD_GPUS $BINDD_CPUS $BINDD_CORES; exec cat"]
    first = agent.spawn(*train)
    assert read_line(first) == "0,1,2 gpu:0,gpu:1,gpu:2 0-1 2"
    assert read_line(agent.spawn(*train)) == "4,5,6 gpu:4,gpu:5,gpu:6 4-5 2"
    assert "3 free GPUs needed, 2 found" in agent.ctl("place", "-bgpus", 3, expect=75).stderr
    agent.ctl("place", "-bgpus", 9, expect=65)
    third = agent.spawn(*train)
    wait_until(lambda: agent.status()["waiters"])
    finish(first)
    assert read_line(third) == "0,1,2 gpu:0,gpu:1,gpu:2 0-1 2"


def test_each_slot_has_its_own_memory_gpus_and_adapters(agent):
    request = ["-slots", 2, "-cores", "all", "-bgpus", "all", "-bmem", "preferred"]
    assert agent.json("place", *request)["layout"] == [
        {"cpus": "0-3", "mems": "0", "gpus": gpus(0, 1, 2, 3), "nics": ["mlx5_0"]},
        {"cpus": "4-7", "mems": "1", "gpus": gpus(4, 5, 6, 7), "nics": ["mlx5_1"]}]
    assert agent.ctl("place", *request).stdout.splitlines()[-1].split() == [
        "1", "4-7", "1", "gpu:4,gpu:5,gpu:6,gpu:7", "mlx5_1"]
    assert agent.json("run", *request, "-slot", 1, "true")["memory_nodes"] == "1"
    found = variables(agent, *request, "-slot", 1)
    assert [found[name] for name in ("BINDD_MEMS", "BINDD_INFINIBAND", "BINDD_NICS", CUDA)] == [
        "1", "mlx5_1", "eth1", "4,5,6,7"]


def test_a_slot_names_the_gpu_that_it_is_near_and_holds_none(agent):
    request = ["-slots", 8, "-bnear", "gpu:all"]
    assert [slot["gpus"] for slot in agent.json("place", *request)["layout"]] == [
        gpus(slot) for slot in range(8)]
    found = variables(agent, *request, "-slot", 2)
    assert found["BINDD_GPUS"] == "gpu:2" and CUDA not in found
    assert variables(agent, "-slot", 0)["BINDD_GPUS"] == ",".join(gpus(0, 1, 2, 3))


def test_auto_means_the_schedulers_gpus_or_else_the_visible_ones(agent):
    def near(*flags, **env):
        return variables(agent, "-bnear", "auto", *flags, env=env)["BINDD_CPUS"]

    assert near(CUDA_VISIBLE_DEVICES="6,7") == "4"
    assert near("-gpus", "gpu:1", CUDA_VISIBLE_DEVICES="6,7") == "0"
    assert near() == near(CUDA_VISIBLE_DEVICES="") == near(CUDA_VISIBLE_DEVICES="NoDevFiles") == "0"


@pytest.mark.parametrize("vendor, name",
                         [(AMD, "ROCR_VISIBLE_DEVICES"), (INTEL, "ZE_AFFINITY_MASK")])
def test_each_vendor_has_its_variable(sandbox, vendor, name):
    agent = sandbox.agent(topology=write_gpu_host(sandbox.directory / "host.xml", vendor=vendor))
    agent.ctl("acquire", "-job", "a", "-bgpus", 1)
    assert variables(agent, "-bgpus", 1)[name] == "1"
    assert variables(agent, "-bgpus", 1, env={name: "0,5"})[name] == "5"


def test_a_job_that_names_no_cpus_gets_its_gpus_share_of_the_cores(agent):
    assert agent.json("acquire", "-job", "a", "-bgpus", 3)["cpus"] == "0-2"
    assert agent.json("acquire", "-job", "b", "-bgpus", 2, "-bunit", "core")["cpus"] == "4"
    assert agent.json("acquire", "-job", "c", "-bgpus", 2)["cpus"] == "5-6"
    counted = ["-source", "pbs", "-gpus", "gpu:0-3", "-counted", 1, "-bgpus", 4]
    agent.ctl("release", "-job", "a")
    assert agent.json("acquire", "-job", "d", *counted)["cpus"] == "0"


def test_a_job_without_gpus_is_shown_only_the_free_ones(agent):
    assert CUDA not in variables(agent)
    agent.ctl("acquire", "-job", "a", "-bgpus", 3, "-cores", 1)
    assert variables(agent)[CUDA] == "3,4,5,6,7"
    assert variables(agent, env={CUDA: "5,1,3"})[CUDA] == "5,3"
    assert variables(agent, "-slot", 0)["BINDD_GPUS"] == "gpu:3"
    assert variables(agent, "-slot", 0, "-bnear", "gpu:2-3")["BINDD_GPUS"] == "gpu:3"
    inner = ["bindctl", "run", "--", "printenv", CUDA]
    assert agent.ctl("run", "-bgpus", 2, "--", *inner).stdout == "4,5\n"
    agent.ctl("acquire", "-job", "b", "-bgpus", "all", "-cores", 1)
    assert variables(agent)[CUDA] == ""


def test_the_site_withholds_a_card(sandbox):
    host = write_gpu_host(sandbox.directory / "host.xml", gpus=2)
    agent = sandbox.agent(topology=host, config={"reserved_gpus": "gpu:0, 21:00.0,0000:99:00.0"})
    assert agent.status()["free_gpus"] == gpus(1, 2)
    assert agent.json("fit")["capacity"]["GPU"] == 2
    agent.ctl("place", "-bgpus", 3, expect=65)
    assert variables(agent)[CUDA] == variables(agent, "-bgpus", "all")[CUDA] == "1,2"
    for name in ("gpu:4", "mlx5_0", "3"):
        agent.config.write_text(f'{{"reserved_gpus": "{name}"}}')
        check = [sandbox.program("bindd"), "-check_config", "-config", agent.config]
        assert name in sandbox.run([*check, "-topology", host], expect=78).stderr


def test_a_schedulers_job_holds_what_it_was_given_and_its_steps_divide_that(agent):
    job = ["acquire", "-source", "slurm", "-gpus", "gpu:5,gpu:6", "-job"]
    assert agent.json(*job, "7", "-bamount", 2, "-bnear", "auto")["gpus"] == gpus(5, 6)
    agent.ctl("place", "-bgpus", 7, expect=75)
    step = ["acquire", "-source", "slurm", "-parent", "7", "-job"]
    agent.ctl(*step, "7.0", "-bgpus", 3, expect=65)
    assert [agent.json(*step, f"7.{n}", "-bgpus", 1)["gpus"] for n in (1, 2)] == [gpus(5), gpus(6)]

    def named(inherited):
        return agent.json("env", "-job", "7.2", env={CUDA: inherited})[CUDA]

    # In a device cgroup the scheduler counts the job's GPUs from 0.
    assert [named(each) for each in ("5,6", "0,1", "GPU-a,GPU-b", "3")] == ["6", "1", "GPU-b", "6"]
    assert agent.json(*job, "8")["gpus"] == gpus(5, 6), "its scheduler may share them"
    agent.ctl("acquire", "-job", "other", "-gpus", "gpu:5", expect=75)


def test_a_refusal_says_what_keeps_a_job_from_gpus(agent):
    def reason(*words, **options):
        return agent.ctl(*words, expect=65, **options).stderr.removeprefix("bindctl: never: ")

    assert reason("run", "-job", 812, "--", BUILD / "bindctl", "run", "-bgpus", 1, "true") == (
        "1 GPU needed, but this command runs inside job 812, which holds no GPU\n")
    agent.ctl("acquire", "-job", "a", "-bgpus", 1)
    assert reason("place", "-parent", "a", "-bgpus", 2) == (
        "2 GPUs needed, but the parent, job a, holds only gpu:0\n")
    assert reason("place", "-bgpus", 9) == "9 GPUs needed, but this host has only 8 GPUs\n"
    assert reason("place", "-bgpus", 2, env={CUDA: "3"}) == (
        f"2 GPUs needed, but a variable such as {CUDA} shows this command only gpu:3\n")


def test_a_suspended_job_lends_its_gpus_and_resumes_on_no_others(agent):
    agent.ctl("acquire", "-job", "a", "-bgpus", 2)
    agent.ctl("suspend", "-job", "a")
    assert agent.json("acquire", "-job", "b", "-bgpus", 1)["gpus"] == gpus(0)
    assert "gpu:0 is held by job b" in agent.ctl("resume", "-job", "a", expect=75).stderr
    agent.ctl("release", "-job", "b")
    agent.ctl("acquire", "-job", "c")
    resumed = agent.json("resume", "-job", "a")
    assert (resumed["cpus"], resumed["gpus"]) == ("1-2", gpus(0, 1))


def test_a_reservation_keeps_its_gpus_for_its_own_jobs(agent):
    agent.ctl("reserve", "-job", "r", "-from", "now", "-until", "+1h", "-bgpus", 4, "-cores", 2)
    assert agent.status()["free_gpus"] == gpus(4, 5, 6, 7)
    agent.ctl("place", "-bgpus", 5, expect=75)
    assert agent.json("place", "-parent", "r", "-bgpus", "all")["gpus"] == gpus(0, 1, 2, 3)


def test_a_job_keeps_its_cards_when_a_restart_finds_one_fewer(agent, sandbox):
    agent.ctl("acquire", "-job", "a", "-bgpus", 2, "-allowed", "4-7")
    agent.stop(signal.SIGKILL)
    write_gpu_host(sandbox.directory / "host.xml", gpus=3)
    agent.start()
    assert agent.jobs()["a"]["gpus"] == gpus(3, 4)


def test_the_site_keeps_cores_for_free_gpus(sandbox):
    host = write_gpu_host(sandbox.directory / "host.xml", gpus=1)
    agent = sandbox.agent(topology=host, config={"cores_per_gpu": 3})
    assert agent.json("acquire", "-job", "a", "-cores", "all")["cpus"] == "0,4"
    assert "cores_per_gpu" in agent.ctl("place", expect=75).stderr
    assert agent.json("place", "-bgpus", 1, "-cores", 3)["cpus"] == "1-3"


def test_status_and_metrics_show_who_holds_each(agent):
    agent.ctl("acquire", "-job", "a", "-bgpus", 2)
    for form in ([], ["-svg"]):
        shown = agent.ctl("status", *form).stdout
        assert "gpu:0-1" in shown and "gpu:1 A, gpu:2 free" in shown
    fit = agent.json("fit")
    assert (fit["available"]["GPU"], fit["capacity"]["GPU"]) == (6, 8)
    metrics = agent.ctl("stats", "-prometheus").stdout
    assert 'bindd_gpus{state="free"} 6\nbindd_gpus{state="held"} 2\n' in metrics


@pytest.mark.skipif(not SHARED.exists(), reason="../shared does not exist")
@pytest.mark.parametrize("file, device, expected", [
    ("topologies/trento-8gpu-tioga.xml", "gpu:4", {"nics": ["hsi2"], "gpus": ["gpu:4"]}),
    ("topologies/power9-4gpu-lassen.xml", "gpu:0", {"nics": ["mlx5_0", "mlx5_1"]}),
    ("inputs/gpu-beside-fpga.xml", "gpu:all", {"cpus": "1", "gpus": ["gpu:0"]}),
    ("inputs/gpu-partitions.xml", "gpu:all", {"gpus": gpus(*range(6))}),
    ("inputs/gpu-partitions.xml", "gpu:1", {"cpus": "0"}),
    ("inputs/gpu-partitions.xml", "gpu:4", {"cpus": "1"})])
def test_the_reference_machines(sandbox, file, device, expected):
    [slot] = sandbox.json("place", "-topology", SHARED / file, "-bnear", device)["layout"]
    assert {key: slot[key] for key in expected} == expected


def check_holders(status, lenders):
    """Gives each grant's GPUs, having checked that the holders of any one are a line of descent.

    `lenders` remembers who is suspended: one that is released then lingers beside its borrower.
    """
    grants = {each["grant"]: each for each in status["jobs"] + status["reservations"]}
    held = collections.defaultdict(list)
    for grant in grants.values():
        parent = grants.get(grant.get("parent_grant"))
        assert not parent or set(grant.get("gpus", [])) <= set(parent.get("gpus", []))
        if grant["state"] != "lingering":
            lenders[grant["grant"]] = grant["state"] == "suspended"
        if not lenders.get(grant["grant"]):
            held[grant.get("parent_grant")] += grant.get("gpus", [])
    assert all(len(names) == len(set(names)) for names in held.values()), held
    taken = {gpu for each in grants.values() if each["state"] != "suspended"
             for gpu in each.get("gpus", [])}
    assert set(status["free_gpus"]) == set(gpus(*range(8))) - taken
    return {number: grant.get("gpus") for number, grant in grants.items()}


@pytest.mark.parametrize("seed", range(3))
def test_no_gpu_has_two_unrelated_holders_through_kills_and_restarts(sandbox, seed):
    agent = sandbox.agent(topology=write_gpu_host(sandbox.directory / "host.xml", cores=12))
    dice, done = random.Random(seed), collections.Counter()
    runs, known, lenders = [], {}, {}
    for step in range(250):
        status = agent.status()
        now = check_holders(status, lenders)
        assert all(known.setdefault(grant, held) == held for grant, held in now.items())
        ids = [each["job"] for each in status["jobs"] + status["reservations"]] or ["none"]
        request = {"job": f"j{step}", "cores": dice.choice([1, 1, 2, 5]),
                   "bsoft": dice.random() < .5,
                   "bgpus": dice.choice([1, 1, 2, 3, "all"]), "slots": dice.choice([1, 1, 2])}
        method, parameters = dice.choice([
            ("Acquire", request), ("Acquire", request),
            ("Acquire", request | {"parent": dice.choice(ids), "cores": 1}),
            ("Acquire", {"job": f"j{step}", "gpus": f"gpu:{dice.randrange(8)}"}),
            ("Reserve", request | {"from": "now", "until": "+1h"}),
            *[(name, {"job": dice.choice(ids)})
              for name in ("Release", "Release", "Release", "Suspend", "Resume", "Resume")]])
        with agent.connect() as connection:
            if dice.random() < .05:  # with the call on its way
                connection.send(method, **parameters)
                agent.stop(signal.SIGKILL)
                agent.start()
                continue
            reply = connection.call(method, **parameters)
        assert "fault in the agent" not in str(reply)
        done[method] += "error" not in reply
        if dice.random() < .06:
            runs.append(agent.spawn("run", "-bgpus", 1, "--", "sh", "-c", "echo; exec cat"))
            read_line(runs[-1])
        elif runs and dice.random() < .1:
            runs.pop(0).kill()
    assert all(done[name] for name in ("Acquire", "Reserve", "Release", "Suspend", "Resume"))


def test_a_schedulers_job_draws_only_on_the_gpus_that_it_was_given(agent):
    job = ["acquire", "-source", "slurm", "-job"]
    assert "gpus" not in agent.json(*job, "none", "-bgpus", "all")
    assert "gpus" not in agent.json(*job, "none.0", "-parent", "none", "-bgpus", "all")
    refusal = agent.json(*job, "one", "-counted", 1, "-bgpus", 1, expect=65)
    assert "gave it no GPU" in refusal["reason"]
    assert agent.json(*job, "two", "-gpus", "gpu:2,gpu:3", "-bgpus", "all")["gpus"] == gpus(2, 3)


@pytest.mark.parametrize("config, counted", [
    ({}, 0), ({}, 99), ({"implicit": False}, 1), ({"enabled": False}, 1), ({"observe": True}, 99)])
def test_a_job_without_cpus_still_holds_the_gpus_that_it_was_given(sandbox, config, counted):
    agent = sandbox.agent(topology=write_gpu_host(sandbox.directory / "host.xml"), config=config)
    agent.ctl("hook", "start", "-source", "pbs", "-job", "7", "-counted", counted, "-gpus", "gpu:0")
    for call in ("status", "suspend", "resume"):
        held = agent.json(call, "-job", "7")
        assert (held["cpus"], held["gpus"]) == ("", gpus(0))
    assert agent.status()["free_gpus"] == gpus(*range(1, 8))
    agent.ctl("hook", "end", "-source", "pbs", "-job", "7")
    assert agent.status()["free_gpus"] == gpus(*range(8))


def test_an_unbound_job_keeps_its_gpu_after_an_earlier_holder_has_left(agent):
    assert agent.json("acquire", "-job", "first", "-bgpus", 1)["gpus"] == gpus(0)
    agent.ctl("hook", "start", "-source", "pbs", "-job", "7", "-counted", 1, "-gpus", "gpu:0")
    agent.ctl("release", "-job", "first")
    assert agent.json("acquire", "-job", "next", "-bgpus", 1)["gpus"] == gpus(1)


@pytest.mark.parametrize("counted", [0, 99])
def test_an_unbound_job_resumes_beside_its_schedulers_job_but_not_beside_a_borrower(agent, counted):
    def resume():
        return agent.json("hook", "resume", "-source", "pbs", "-job", "7", expect=None)["action"]

    start_job(agent, "7", counted, "-gpus", "gpu:0")
    agent.ctl("hook", "suspend", "-source", "pbs", "-job", "7")
    assert agent.json("acquire", "-job", "borrower", "-bgpus", 1)["gpus"] == gpus(0)
    assert resume() == "hold"
    assert "borrower" in agent.ctl("resume", "-job", "7", expect=75).stderr
    agent.ctl("release", "-job", "borrower")
    start_job(agent, "8", 1, "-gpus", "gpu:0")
    assert resume() == "run"


def test_a_soft_job_that_is_far_from_its_gpu_grows_where_it_is(agent):
    agent.ctl("acquire", "-job", "near", "-cpus", "0-3")
    agent.ctl("acquire", "-job", "far", "-bgpus", 1, "-cores", 1, "-bsoft", env={CUDA: "0"})
    agent.ctl("release", "-job", "near")
    grown = agent.json("resize", "-job", "far", "-cores", 2)
    assert (grown["cpus"], grown["gpus"], grown["relaxed"]) == ("4-5", gpus(0), ["bnear"])


def test_a_borrower_can_grow_while_the_job_that_lent_its_gpu_lingers(agent):
    agent.job("-job", "lender", "-bgpus", 1, "-cores", 1)
    agent.ctl("suspend", "-job", "lender")
    assert agent.json("acquire", "-job", "borrower", "-bgpus", 1, "-cores", 1)["gpus"] == gpus(0)
    assert agent.json("release", "-job", "lender")["state"] == "lingering"
    assert agent.json("resize", "-job", "borrower", "-cores", 2)["gpus"] == gpus(0)


@pytest.mark.parametrize("enforce", ["none", "affinity", "cgroup"])
@pytest.mark.parametrize("forced", ["job", "step"])
def test_force_frees_a_survivors_cpus_and_its_gpu_only_when_it_ends(sandbox, enforce, forced):
    require({0, 1} <= os.sched_getaffinity(0), "needs CPUs 0 and 1")
    host = write_gpu_host(sandbox.directory / "host.xml", cores=1, gpus=1)
    agent = sandbox.agent(topology=host, enforce=enforce)
    agent.ctl("acquire", "-job", "job", "-bgpus", 1, "-cores", 1)
    survivor = agent.job("-job", "step", "-parent", "job", "-bgpus", 1, "-cores", 1)
    pool = ["-parent", "job"] if forced == "step" else ["-allowed", "0"]

    assert agent.json("release", "-job", forced, "-force")["state"] == "lingering"
    told = agent.ctl("release", "-job", forced, "-force").stderr
    assert told.endswith("its GPUs stay held until its processes end\n")
    for _ in ("before a restart", "and after"):
        assert agent.json("place", *pool)["cpus"] == "0"
        assert agent.json("place", *pool, "-bgpus", 1, expect=75)["refused"] == "busy"
        if enforce != "none":
            assert os.sched_getaffinity(survivor.pid) == {0 if forced == "step" else 1}
        agent.stop(signal.SIGKILL)
        agent.start()
    finish(survivor)
    wait_until(lambda: forced not in agent.jobs())
    assert agent.json("place", *pool, "-bgpus", 1)["gpus"] == gpus(0)


def start_job(agent, job, counted, *flags):
    return agent.json("hook", "start", "-source", "pbs", "-job", job, "-counted", counted, *flags)


def test_the_steps_of_an_unbound_job_divide_its_gpus(agent):
    start_job(agent, "7", 999, "-gpus", "gpu:2,gpu:3")
    # A scheduler's own step runs in the job's binding, and keeps no GPU from the others.
    start_job(agent, "7.0", 1, "-parent", "7", "-gpus", "gpu:2,gpu:3")
    step = ["run", "-parent", "7", "-bgpus", 1]
    show = ["--", "sh", "-c", f"echo ${CUDA} $BINDD_GPUS $BINDD_CPUS; exec cat"]
    first = agent.spawn(*step, *show)
    assert read_line(first) == "2 gpu:2"
    assert read_line(agent.spawn(*step, *show)) == "3 gpu:3"
    agent.stop(signal.SIGKILL)
    agent.start()
    agent.ctl(*step, "true", expect=75)
    agent.ctl("run", "-parent", "7", "-bgpus", 3, "true", expect=65)
    third = agent.spawn(*step, "-wait", *show)
    wait_until(lambda: agent.status()["waiters"])
    finish(first)
    assert read_line(third) == "2 gpu:2"
    start_job(agent, "8", 999)
    agent.ctl("run", "-parent", "8", "-bgpus", 1, "true", expect=65)
    assert variables(agent, "-parent", "8", "-bgpus", "all")[CUDA] == "0,1,4,5,6,7"


@pytest.mark.parametrize("rank", [0, 1])
def test_the_ranks_of_an_unbound_job_divide_its_gpus(agent, rank):
    start_job(agent, "7", 999, "-gpus", "gpu:2,gpu:3")
    launch = {"OMPI_COMM_WORLD_LOCAL_RANK": str(rank), "OMPI_COMM_WORLD_LOCAL_SIZE": "2"}
    shown = agent.ctl("rank", "-parent", "7", "--", "printenv", CUDA, "BINDD_GPUS", env=launch)
    assert shown.stdout.split() == [f"{2 + rank}", f"gpu:{2 + rank}"]


def test_a_job_may_ask_for_gpus_alone(agent):
    held = agent.json("acquire", "-job", "a", "-bgpus", 7, "-bamount", 0)
    assert (held["cpus"], held["slots"], held["gpus"]) == ("", [], gpus(*range(7)))
    agent.ctl("place", "-bgpus", 2, "-bamount", 0, expect=75)
    assert variables(agent, "-bgpus", 1, "-bamount", 0)[CUDA] == "7"


def test_a_step_without_cpus_resumes_only_on_its_own_gpu(agent):
    start_job(agent, "7", 999, "-gpus", "gpu:2")
    step = ["acquire", "-parent", "7", "-bgpus", 1, "-job"]
    agent.ctl(*step, "a")
    agent.ctl("suspend", "-job", "a")
    agent.ctl(*step, "b")
    agent.ctl("resume", "-job", "a", expect=75)
    agent.ctl("release", "-job", "b")
    assert agent.json("resume", "-job", "a")["gpus"] == gpus(2)


@pytest.mark.parametrize("config", [{"enabled": False}, {"observe": True}])
def test_a_site_that_does_not_bind_refuses_and_hides_no_gpu(sandbox, config):
    agent = sandbox.agent(topology=write_gpu_host(sandbox.directory / "host.xml"), config=config)
    start_job(agent, "7", 999, "-gpus", "gpu:2")
    assert CUDA not in start_job(agent, "8", 999)["export"]
    assert CUDA not in variables(agent, "-parent", "8", "-bgpus", 1)
    assert CUDA not in variables(agent, "-bgpus", 1)


def test_an_unbound_job_without_gpus_is_shown_only_the_free_ones(agent):
    agent.ctl("acquire", "-job", "a", "-bgpus", 5, "-cores", 1, "-bsoft")
    assert start_job(agent, "7", 999)["export"][CUDA] == "5,6,7"
    assert variables(agent, "-bamount", 0)[CUDA] == "5,6,7"


def test_a_job_without_a_request_prefers_the_cores_beside_its_gpus(agent):
    assert start_job(agent, "7", 3, "-gpus", "gpu:5")["grant"]["cpus"] == "4-6"
    assert variables(agent, "-parent", "7", "-bgpus", 1)["BINDD_GPUS"] == "gpu:5"
    assert start_job(agent, "8", 2, "-gpus", "gpu:6")["grant"]["cpus"] == "0-1"


@pytest.mark.parametrize("inherited", ["", "-1", "GPU-unknown"])
@pytest.mark.parametrize("verb", [["rank"], ["rank", "-all_gpus"], ["run", "-slot", 0]])
def test_no_gpu_is_listed_that_the_callers_variable_hides(agent, verb, inherited):
    shown = agent.ctl(*verb, "--", "sh", "-c", "echo $BINDD_GPUS", env={CUDA: inherited})
    assert shown.stdout == "\n"
