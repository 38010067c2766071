"""State that is stale, lost, or cannot be written."""

import json
import os
import sys
import zlib

import pytest

from node import ALL_CPUS, BUSY, STATE, Process, cpuset_path, ctl, job, run, status, systemctl
from support import with_pid

JOURNAL = STATE / "journal"


def job_names():
    return [held["job"] for held in status()["jobs"]]


def edit_journal(change):
    """Passes each record through `change`, and gives it a right checksum."""
    lines = [json.dumps(change(json.loads(line[9:]))) for line in JOURNAL.read_text().splitlines()]
    JOURNAL.write_text("".join(f"{zlib.crc32(line.encode()):08x} {line}\n" for line in lines))


def stranger_with_pid(pid):
    """Starts a process that gets the pid of one that has ended."""
    stranger = Process(sys.executable, with_pid.__file__, pid, "cat")
    stranger.pid = pid  # The helper's child, which ends with its input.
    return stranger


@pytest.mark.parametrize("earlier_boot", [True, False], ids=["s3 earlier boot", "same boot"])
def test_a_stranger_with_a_recorded_pid_is_untouched(earlier_boot):
    old = Process("cat")
    ctl(f"acquire -job old -pid {old.pid}")
    ctl(f"attach -job old -pid {old.pid} -mask_only")
    ctl("acquire -job unanchored")
    systemctl("stop bindd.service")
    old.end()
    stranger = stranger_with_pid(old.pid)
    home = cpuset_path(stranger.pid)
    if earlier_boot:
        edit_journal(lambda record: record | {"boot": "earlier"} if "boot" in record else record)

    assert job_names() == ([] if earlier_boot else ["unanchored"])
    assert (cpuset_path(stranger.pid), stranger.mask()) == (home, ALL_CPUS)


def test_a_lost_journal_is_rebuilt_from_live_cgroups():
    jobs = [job("-job first"), job("-job second -bunit S")]
    systemctl("stop bindd.service")
    JOURNAL.write_text("")
    held = {grant["job"]: grant["cpus"] for grant in status()["jobs"]}
    assert held == {"first": "0-1", "second": "4-7"}
    assert [running.reach() for running in jobs] == [{0, 1}, {4, 5, 6, 7}]


@pytest.fixture
def small_disk(drop_in):
    disk = STATE / "small"
    disk.mkdir()
    run("mount", "-t", "tmpfs", "-o", "size=512k", "small", disk)
    drop_in(f"ExecStart=\nExecStart=bindd -state_dir {disk}")
    yield disk
    run("umount", "--lazy", disk)


def test_a_full_disk_refuses_grants_but_not_releases(small_disk):
    names = [letter * 255 for letter in "abcdef"]
    for name in names:
        ctl("acquire -bunit T -job", name)
    free = os.statvfs(small_disk)
    (small_disk / "filler").write_bytes(bytes(free.f_bavail * free.f_frsize))

    # The journal's last page may have room for a few more records.
    for attempt in range(1, 30):
        answer = ctl(f"acquire -bunit T -attempt {attempt} -job", "z" * 255, code=None)
        if "refused" in answer:
            break
    assert "No space left" in answer["reason"]
    assert "No space left" in ctl("acquire -bunit T -job", "y" * 255, code=BUSY)["reason"]
    for name in [*names[1:], "z" * 255]:
        ctl("release -job", name)

    systemctl("kill -s KILL bindd.service")
    assert job_names() == names[:1]
    (small_disk / "filler").unlink()
    assert ctl("acquire -bunit T -job later")["cpus"] == "1"
