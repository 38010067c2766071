"""What ended jobs did, and the command and the use of live ones."""

import json
import os
import shutil
import signal
import time

import pytest

from support.harness import NOBODY, WORKER, acting_as, ask, finish, needs_root, require, wait_until

HOST = "NSXCCCCXCCCC"


def history(agent, *flags, **options):
    return agent.json("history", *flags, **options)["jobs"]


def come_and_go(agent, names):
    with agent.connect() as connection:
        for name in names:
            connection.call("Acquire", job=name)
            connection.call("Release", job=name)


def test_it_tells_where_a_job_ran_how_long_it_queued_and_its_command(sandbox):
    agent = sandbox.agent(topology=HOST)
    assert history(agent) == []
    agent.ctl("acquire", "-job", "first", "-bamount", 8)
    began = time.monotonic()
    second = agent.spawn("run", "-job", "second", "-slots", 2, "-wait", "--", "echo", "a\x1b[2Jb")
    wait_until(lambda: agent.status()["waiters"])
    queued = time.monotonic()
    agent.ctl("status")
    at_least = time.monotonic() - queued
    agent.ctl("release", "-job", "first")
    finish(second)
    at_most = time.monotonic() - began

    newer, older = history(agent)
    assert (older["job"], older["cpus"], older["queued_seconds"]) == ("first", "0-7", 0)
    assert isinstance(older["queued_seconds"], int), "a whole number is written as one"
    assert "command" not in older and "cpu_seconds" not in older
    assert (newer["job"], newer["slots"], newer["topology"], newer["command"]) == (
        "second", ["0", "1"], "NSXccCCXCCCC", "echo a\x1b[2Jb")
    assert at_least - 0.002 <= newer["queued_seconds"] <= at_most + 0.002
    assert newer["since"] <= newer["ended"] <= time.time()
    assert history(agent, "-job", "first") == [older] and history(agent, "-last", 1) == [newer]
    text = agent.ctl("history").stdout
    assert "echo a" in text.splitlines()[1] and "\x1b" not in text


def test_it_survives_kills_damage_and_later_versions(sandbox):
    agent = sandbox.agent(topology=HOST)
    come_and_go(agent, ["before"])
    agent.status()
    agent.stop(signal.SIGKILL)
    stored = {"job": "stored", "grant": 90, "cpus": "2-3", "since": 5, "ended": 9, "command": "x",
              "cpu_ms": 4 * 10**12, "held_ms": 8 * 10**12}
    # One pair of files served all users in the first releases.
    for name, job in (("history.old", "oldest"), ("history", "stored")):
        lines = (json.dumps({"version": version} | stored | {"job": job}) for version in (1, 2))
        (agent.state_dir / name).write_text("\n".join(lines))
        stored["grant"] += 1
    with open(agent.state_dir / f"history.{os.geteuid()}", "a") as file:
        file.write('{"version":1,"job":"cut sh')
    agent.start()
    come_and_go(agent, ["after"])
    agent.stop()
    agent.start()
    jobs = history(agent)
    assert [job["job"] for job in jobs] == ["after", "before", "stored", "oldest"]
    assert (jobs[2]["cpus"], jobs[2]["cpu_seconds"]) == ("2-3", 4 * 10**9)
    assert " 50% " in agent.ctl("history", "-job", "stored").stdout


def test_a_grant_that_the_journal_has_lost_does_not_pass_its_number_on(sandbox):
    agent = sandbox.agent(topology=HOST)
    come_and_go(agent, ["before"])
    agent.stop()
    (agent.state_dir / "journal").unlink()
    agent.start()
    come_and_go(agent, ["after"])
    assert [(job["job"], job["grant"]) for job in history(agent)] == [("after", 2), ("before", 1)]


def test_it_is_bounded_and_keeps_the_newest(sandbox):
    agent = sandbox.agent(topology=HOST)
    names = [f"{number:0255}" for number in range(3000)]
    come_and_go(agent, names)
    kept = [job["job"] for job in history(agent)]
    assert 1000 < len(kept) < len(names) and kept == names[::-1][:len(kept)]
    files = list(agent.state_dir.glob("history*"))
    assert sum(file.stat().st_size for file in files) < 1.01 * 2**20
    assert {file.stat().st_mode & 0o777 for file in files} == {0o600}


def test_a_user_displaces_only_their_own_jobs_and_long_ones_make_short_pages(sandbox):
    agent = sandbox.agent(topology=HOST, config={"allow_users": True})
    come_and_go(agent, ["first"])
    agent.ctl("acquire", "-job", "neighbour", "-uid", NOBODY - 1)
    agent.ctl("release", "-job", "neighbour")
    with acting_as(NOBODY):
        user = agent.connect()
    long_list = ",".join(map(str, range(0, 3400, 2)))
    with user:
        for number in range(200):
            assert "error" not in user.call("Acquire", job=str(number), bprefer=long_list)
            user.call("Release", job=str(number))
    assert 1 < len(agent.call("History")["jobs"]) < 16
    come_and_go(agent, ["last"])
    for _ in ("before a restart", "after it"):
        newest, *users, second, oldest = (job["job"] for job in history(agent))
        assert (newest, second, oldest) == ("last", "neighbour", "first")
        assert 50 < len(users) < 200 and users == [str(199 - n) for n in range(len(users))]
        agent.stop()
        agent.start()


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_the_agents_downtime_is_not_added_to_a_job(sandbox, how):
    agent = sandbox.agent(topology=HOST)
    job = agent.job("-job", "unseen")
    agent.job("-job", "survivor")
    time.sleep(1)
    stopping = time.time()
    agent.stop(how)
    stopped = time.time()
    finish(job)
    time.sleep(2)
    agent.start()
    agent.ctl("release", "-job", "survivor")
    survivor, unseen = history(agent)
    assert unseen["ended_unseen"] and "held_seconds" not in unseen
    assert unseen["since"] <= unseen["ended"] <= stopped < survivor["ended"]
    assert how == signal.SIGKILL or unseen["ended"] >= int(stopping - 0.1)
    assert "ended_unseen" not in survivor
    assert "while the agent was down" in agent.ctl("history").stdout


def test_a_ttl_that_ran_out_while_the_agent_was_down_ends_its_job_on_time(sandbox):
    agent = sandbox.agent(topology=HOST)
    agent.call("Acquire", job="a", ttl=1)
    agent.stop()
    time.sleep(3)
    agent.start()
    [job] = history(agent)
    assert job["ended"] - job["since"] >= 1 and job["ended"] < time.time() - 2


def test_only_its_user_and_root_see_an_ended_jobs_command(sandbox):
    agent = sandbox.agent(topology=HOST, config={"allow_users": True})
    agent.ctl("run", "-job", "ended", "--", "true", "hunter2", uid=NOBODY)
    assert "hunter2" not in agent.ctl("history", "-json", uid=NOBODY - 1).stdout
    for viewer in (NOBODY, None):
        assert history(agent, uid=viewer)[0]["command"] == "true hunter2"


def test_the_remembered_command_of_a_live_job_is_not_shown_to_others(sandbox):
    agent = sandbox.agent(topology=HOST)
    agent.ctl("acquire", "-job", "a")
    agent.ctl("run", "-job", "a", "--", "true", "hunter2")
    assert agent.json("status", "-job", "a")["command"] == "true hunter2"
    assert "command" not in agent.json("status", "-job", "a", uid=NOBODY)


def test_one_answer_holds_one_page(sandbox):
    agent = sandbox.agent(topology=HOST)
    names = [str(number) for number in range(100)]
    come_and_go(agent, reversed(names))
    first = agent.call("History")["jobs"]
    assert len(first) == 64 and agent.call("History", last=100)["jobs"] == first
    second = agent.call("History", before=first[-1]["grant"])["jobs"]
    assert [job["job"] for job in first + second] == names
    assert agent.call("History", before=second[-1]["grant"])["jobs"] == []
    assert [job["job"] for job in history(agent, "-last", 70)] == names[:70]


def test_a_history_that_cannot_be_written_stops_no_job(sandbox):
    agent = sandbox.agent(topology=HOST)
    (agent.state_dir / f"history.{os.geteuid()}").mkdir()
    agent.ctl("run", "--", "true")
    assert history(agent) == [] and not agent.jobs()
    (agent.state_dir / f"history.{os.geteuid()}").rmdir()
    come_and_go(agent, ["later"])
    assert [job["job"] for job in history(agent)] == ["later"]


@pytest.mark.parametrize("enforce", ["none", "affinity", "cgroup"])
def test_use_matches_what_the_job_measures(sandbox, enforce):
    agent = sandbox.agent(enforce=enforce)
    worker = agent.spawn("run", "-job", "a", "--", *WORKER)
    used = ask(worker, "burn", 0.6)
    [live] = agent.json("status")["jobs"]
    assert live["command"] == " ".join(map(str, WORKER))
    assert live["cpu_seconds"] == pytest.approx(used, abs=0.3)
    assert agent.json("status", "-job", "a")["cpu_seconds"] == pytest.approx(used, abs=0.3)
    worker.stdin.close()  # and nobody collects its exit status yet
    [ended] = wait_until(lambda: history(agent))
    assert ended["cpu_seconds"] == pytest.approx(used, abs=0.3)
    assert ended["held_seconds"] >= live["held_seconds"] > 0


def test_use_counts_each_child_once_and_nothing_from_before(sandbox):
    agent = sandbox.agent(topology=HOST)
    agent.ctl("acquire", "-job", "farm", "-bamount", 4)
    old = sandbox.launch(WORKER)
    before = ask(old, "burn", 0.6)
    agent.ctl("attach", "-job", "farm", "-pid", old.pid)
    step = agent.spawn("run", "-job", "step", "-parent", "farm", "--", *WORKER)
    script = 'bindctl run -job nested -- "$@"; true'
    nested = agent.spawn("run", "-job", "farm", "--", "sh", "-c", script, "sh", *WORKER)
    used = sum(ask(worker, "burn", 0.6) for worker in (old, step, nested)) - before
    assert agent.json("status", "-job", "farm")["cpu_seconds"] == pytest.approx(used, abs=0.3)
    agent.ctl("release", "-job", "farm")
    farm, *children = history(agent)
    assert farm["cpu_seconds"] == pytest.approx(used, abs=0.3)
    assert [child["parent"] for child in children] == ["farm", "farm"]


def test_use_is_left_out_where_it_would_be_too_low(sandbox):
    agent = sandbox.agent(topology=HOST)
    agent.ctl("acquire", "-job", "a")
    first, second = (agent.spawn("run", "-job", "a", "--", *WORKER) for _ in range(2))
    for worker in (first, second):
        ask(worker, "masks")
    agent.process.send_signal(signal.SIGSTOP)
    finish(first)
    agent.process.send_signal(signal.SIGCONT)
    agent.ctl("release", "-job", "a")
    assert "cpu_seconds" not in history(agent)[0]


@pytest.mark.parametrize("hosts, options, is_shown", [
    ("hidepid=0", "hidepid=0", True),
    ("hidepid=0", "hidepid=2", False),
    ("hidepid=0", f"hidepid=2,gid={NOBODY}", True),
    ("hidepid=2", "hidepid=0", False),
    (f"hidepid=2,gid={NOBODY}", "hidepid=0", True)])
def test_others_commands_are_shown_only_where_proc_shows_them(sandbox, hosts, options, is_shown):
    needs_root()
    require(shutil.which("unshare") and shutil.which("setpriv"), "needs util-linux")
    trial = sandbox.run(["unshare", "--mount", "--mount-proc", "true"], expect=None)
    require(trial.returncode == 0, "needs the right to mount a /proc")
    sandbox.share_programs()
    agent = sandbox.agent(topology=HOST, config={"allow_users": True})
    agent.stop()
    agent.start(["unshare", "--mount", "sh", "-c",
                 f'mount -t proc -o {hosts} proc /proc && exec "$@"', "sh"])
    agent.ctl("run", "-job", "roots", "--", "true", "secret")
    agent.ctl("run", "-job", "own", "--", "true", "mine", uid=NOBODY)
    agent.job("-job", "live")

    def seen(verb):
        script = (f"mount -t proc -o {options} proc /proc && exec setpriv --reuid {NOBODY} "
                  f"--regid {NOBODY} --clear-groups bindctl {verb} -json")
        done = sandbox.run(["unshare", "--mount", "sh", "-c", script], env=agent.variables)
        return {job["job"]: job.get("command") for job in json.loads(done.stdout)["jobs"]}

    assert seen("history") == {"own": "true mine", "roots": None}
    assert bool(seen("status")["live"]) == is_shown
