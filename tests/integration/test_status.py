"""bindctl status for people: the map, the table, -watch and -svg."""

import fcntl
import json
import os
import pty
import re
import select
import struct
import termios
from xml.etree import ElementTree

import pytest

from support.harness import PATIENCE, SHARED, read_line, wait_until

AWKWARD_ID = "<b>&\"x\\ \u202e日本語]]>"


def acquire(agent, job, *flags):
    return agent.json("acquire", "-job", job, *flags)


def map_of(text):
    """The words that stand for cores, in the order of the map's lines."""
    lines = text.split("\n\n")[1].splitlines()
    columns = [match.start() for match in re.finditer("cores", lines[0])]
    if len(columns) == 2:
        fold = lines[0].index("socket", columns[0])
        rows = [line[columns[0]:fold] for line in lines[1:]]
        rows += [line[columns[1]:] for line in lines[1:]]
    else:
        end = lines[0].index("CPUs") if "CPUs" in lines[0] else None
        rows = [line[columns[0]:end] for line in lines[1:]]
    legend = next((line for line in lines if re.search("free|withheld", line)), None)
    skipped = {len(lines) - 2, 2 * len(lines) - 3} if legend else set()
    return [word for i, row in enumerate(rows) if i not in skipped for word in row.split()]


def test_the_whole_page(sandbox):
    agent = sandbox.agent(topology="NSXCTTCTTXCTTCTTNSXCTTCTTXEEEE", config={"reserved_cpus": "0"})
    acquire(agent, "alpha", "-bamount", 2, "-bstrategy", "tight")
    acquire(agent, "step", "-parent", "alpha", "-bunit", "T")
    acquire(agent, "7", "-source", "pbs", "-bunit", "E", "-slots", 2)
    user = sandbox.run(["id", "-un"]).stdout.strip()
    lines = agent.ctl("status").stdout.splitlines()
    assert lines[:9] == [
        "NSXCTTCTTXCTTCTTNSxcttcttXeeEE",
        "2 sockets, 10 cores, 16 threads: 8 free, 3 jobs",
        "",
        "socket NUMA L3 cores    CPUs",
        "0      0    0  ## ..    0-3",
        "            1  .. ..    4-7",
        "1      1    2  BA AA    8-11",
        "            3  C C , ,  12-15",
        ". free   , free (efficiency core)   # withheld",
    ]
    table = [re.split(r"\s{2,}", line) for line in lines[11:14]]
    assert [row[:5] + row[6:] for row in table] == [
        ["A", "alpha", user, "2 C tight", "8-11", "held", "none"],
        ["B", "step", user, "1 T", "8", "held", "none"],
        ["C", "pbs:7", user, "2x1 E", "12-13", "held", "none"],
    ]
    assert lines[15].startswith("Largest request that fits: 3 cores (C) or 6 threads (T)")


def test_waiters_reservations_overlaps_and_suspended_jobs(sandbox):
    agent = sandbox.agent(topology="SCCCCCC")
    acquire(agent, "asleep", "-cpus", "3")
    agent.ctl("suspend", "-job", "asleep")
    for job, cpus in (("one", "0-1"), ("two", "1-2")):
        acquire(agent, job, "-cpus", cpus, "-overlap", "-source", "slurm")
    agent.ctl("reserve", "-job", "maint", "-from", "+2h", "-until", "+3h", "-allowed", "5")
    agent.spawn("acquire", "-job", "patient", "-bamount", 4, "-wait")
    wait_until(lambda: agent.status().get("waiters"), "the waiter")
    text = agent.ctl("status").stdout
    assert map_of(text) == ["B", "!", "C", ".", ".", "+"]
    for pattern in (r"1 +patient +\S+ +4 C", r"Reservation maint: CPU 5", r"\n +SCCCCCc\n",
                    r"Warning: slurm:one overlaps \S*two", r"asleep .* suspended"):
        assert re.search(pattern, text), text


@pytest.mark.parametrize("topology, jobs", [
    ("CTT", 1), ("S" + "C" * 200, 70), ("NSX" + "CTTTT" * 68, 3),
    (("NS" + ("X" + "YCTT" * 8) * 24) * 2, 40), (("NS" + ("X" + "YCTT" * 8) * 24) * 2, 100),
], ids=["2", "200", "272", "768", "768-crowded"])
def test_every_core_and_job_shows_in_80_columns(sandbox, topology, jobs):
    agent = sandbox.agent(topology=topology)
    for job in range(jobs):
        agent.call("Acquire", job="long-" * (job % 50) + str(job), bsort="SX")
    text = agent.ctl("status").stdout
    assert max(map(len, text.splitlines())) <= 80
    cores = map_of(text)
    assert len(cores) == topology.count("C")
    assert len({core for core in cores if core.isalnum()}) == jobs


@pytest.mark.skipif(not SHARED.exists(), reason="needs the machines in ../shared")
def test_real_machines_fit_80_columns(sandbox):
    for machine in sorted(SHARED.glob("topologies/*.xml")):
        agent = sandbox.agent(topology=machine)
        agent.call("Acquire", job="half", bamount=max(agent.status()["available"]["C"] // 2, 1))
        assert max(map(len, agent.ctl("status").stdout.splitlines())) <= 80, machine
        agent.stop()


def on_a_terminal(agent, words=("status",), until=b"Largest", columns=80, **environment):
    """What is printed on a terminal of 24 rows."""
    reader, terminal = pty.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
    process = agent.spawn(*words, stdout=terminal, env={"TERM": "xterm"} | environment)
    os.close(terminal)
    output = b""
    while until not in output:
        assert select.select([reader], [], [], PATIENCE)[0], output
        output += os.read(reader, 4096)
    process.terminate()
    process.wait()
    os.close(reader)
    return output.decode()


@pytest.mark.parametrize("columns", [40, 60, 80])
def test_no_value_is_broken_on_a_narrow_terminal(sandbox, columns):
    agent = sandbox.agent(topology="SCCCCCCCC")
    jobs = ["1234567.pbs-server", "training-run-with-a-long-name"]
    for job in jobs:
        acquire(agent, job, "-cores", 2, "-bstrategy", "tight", "-bmem", "interleave")

    def words_of(*words, until):
        lines = on_a_terminal(agent, words, until, columns, NO_COLOR="1").splitlines()
        assert max(map(len, lines)) <= columns
        return set(" ".join(lines).split())

    assert {*jobs, "bmem=interleave", "ENFORCED"} <= words_of("status", until=b"Largest")
    assert jobs[1] in words_of("status", "-job", jobs[1], until=b"since")
    for job in jobs:
        agent.ctl("release", "-job", job)
    assert {*jobs, "QUEUED"} <= words_of("history", until=b"server")


def test_colour_is_only_for_terminals_that_want_it(sandbox):
    agent = sandbox.agent(topology="SCCCC")
    acquire(agent, "a")
    acquire(agent, "b")
    coloured = set(re.findall(r"\x1b\[([\d;]+)m([AB])", on_a_terminal(agent, NO_COLOR="")))
    assert len(coloured) == len(dict(coloured)) == 2
    assert "\x1b" not in on_a_terminal(agent, NO_COLOR="1") + agent.ctl("status").stdout


LARGE_HOST = ("NS" + ("X" + "YCTT" * 8) * 12) * 2


def test_a_terminal_gets_a_long_string_only_on_request(sandbox):
    agent = sandbox.agent(topology=LARGE_HOST)
    acquire(agent, "a", "-slots", 2, "-allowed", "0-15:2", "-bunit", "thread", "-bamount", 2)
    assert on_a_terminal(agent).startswith("2 sockets, 192 cores")
    assert on_a_terminal(agent, ["status", "-long"]).startswith("NSXYCtT")
    assert agent.ctl("status").stdout.startswith("NSXYCtT")
    job = on_a_terminal(agent, ["status", "-job", "a"], b"since")
    assert "YCTT" not in job and re.search(r"slots +0,2; 4,6\r", job)
    assert "YCTT" not in on_a_terminal(agent, ["place", "-explain", "-bsort", "l3"], b"NETWORK")


@pytest.mark.parametrize("jobs, listed", [(2, 2), (12, 12), (40, 12)])
def test_watch_fits_the_map_and_the_jobs_into_24_rows(sandbox, jobs, listed):
    agent = sandbox.agent(topology=LARGE_HOST)
    for job in range(jobs):
        agent.call("Acquire", job=f"job{job}", bamount=4)
    frame = on_a_terminal(agent, ["status", "-watch"], b"\x1b[J", NO_COLOR="1").split("\x1b[J")[0]
    lines = re.sub(r"\x1b\[\d*[HK]", "", frame).splitlines()
    assert len(lines) <= 23 and max(map(len, lines)) <= 80
    shown = len(re.findall(r" job\d+ ", frame))
    assert shown >= listed and (shown == jobs or f"and {jobs - shown} more" in frame)
    assert "Largest request" in frame and ("AA AA AA AA BB" in frame or "AAAABBBB" in frame)


def test_ids_are_text_in_a_terminal_and_in_a_picture(sandbox):
    agent = sandbox.agent(topology="SCC")
    acquire(agent, AWKWARD_ID)
    shown = AWKWARD_ID.replace("\u202e", r"\xe2\x80\xae")
    assert shown in agent.ctl("status").stdout
    assert shown in agent.ctl("status", "-job", AWKWARD_ID).stdout
    picture = ElementTree.fromstring(agent.ctl("status", "-svg").stdout)
    assert shown in "".join(picture.itertext())
    assert agent.json("status", "-job", AWKWARD_ID)["job"] == AWKWARD_ID


def test_the_picture_gives_each_job_its_colour(sandbox):
    agent = sandbox.agent(topology="SCTTCTTCTT")
    acquire(agent, "a")
    acquire(agent, "b", "-bunit", "T")
    agent.ctl("status", "-svg", "map.svg")
    picture = ElementTree.parse(sandbox.directory / "map.svg")
    tiles = {tile[0].text: tile.get("fill") for tile in picture.findall("{*}rect[{*}title]")}
    assert list(tiles) == ["CPUs 0-1", "CPU 2", "CPU 3", "CPUs 4-5"]
    assert len(set(tiles.values())) == 3 and tiles["CPU 3"] == tiles["CPUs 4-5"]


def test_watch_follows_changes_and_keeps_letters(sandbox):
    agent = sandbox.agent(topology="SCCC")
    acquire(agent, "first")
    watcher = agent.spawn("status", "-watch")

    def await_map(cores):
        while cores not in read_line(watcher):
            assert watcher.poll() is None

    await_map("A . .")
    acquire(agent, "second")
    await_map("A B .")
    agent.ctl("release", "-job", "first")
    await_map(". B .")


def test_watch_outlives_a_restart_of_the_agent(sandbox):
    agent = sandbox.agent(topology="SCC")
    watcher = agent.spawn("status", "-watch", "-json", "-deadline", 120)
    assert json.loads(read_line(watcher))["free"] == "0-1"
    agent.stop()
    agent.start()
    acquire(agent, "a")
    wait_until(lambda: json.loads(read_line(watcher))["free"] == "1", "the change")


def test_errors(sandbox):
    agent = sandbox.agent(topology="SCC")
    agent.ctl("status", "-job", "absent", expect=66)
    assert "-json" in agent.json("status", "-svg", expect=64)["error"]
    assert "no/map.svg" in agent.ctl("status", "-svg", "no/map.svg", expect=66).stderr
