"""The agent's standard error, when nobody reads it."""

import os
import pty
import re
import select
import socket

import pytest

from support.harness import PATIENCE

KINDS = {"pipe": os.pipe, "terminal": pty.openpty,
         "socket": lambda: [end.detach() for end in socket.socketpair()]}


class Unread:
    """An agent whose log goes to `reader`."""

    def __init__(self, sandbox, kind):
        self.reader, self.writer = KINDS[kind]()
        self.agent = sandbox.agent(topology="SCC", start=False)
        self.agent.start(stderr=self.writer)
        self.refusals = 0

    def dropped(self):
        return self.agent.call("Stats").get("dropped_log_lines", 0)

    def refuse(self, count):
        with self.agent.connect() as connection:
            for _ in range(count):
                job = f"{self.refusals}." + "\\" * 240  # for a long line
                assert connection.call("Acquire", job=job, bamount=3)["error"].endswith("Never")
                self.refusals += 1

    def overflow(self):
        while not self.dropped():
            assert self.refusals < 20_000, "no line is ever dropped"
            self.refuse(200)

    def read_until(self, pattern):
        text = b""
        while not re.search(pattern, text[-200:]):
            assert select.select([self.reader], [], [], PATIENCE)[0], "the log is silent"
            text += os.read(self.reader, 1 << 16)
        return text.decode()


@pytest.fixture(params=KINDS)
def unread(sandbox, request):
    unread = Unread(sandbox, request.param)
    yield unread
    os.close(unread.reader)
    os.close(unread.writer)


def test_a_stalled_reader_gets_each_line_or_its_count_and_delays_no_call_or_stop(unread):
    unread.overflow()
    dropped = unread.dropped()
    assert f"lost {dropped} line" in unread.agent.ctl("stats").stdout
    assert os.get_blocking(unread.writer), "others who share the log must not notice"

    log = unread.read_until(rb"nobody read the log: \d+\s")
    assert log.split()[-1] == str(dropped)
    kept = re.findall(r'^\S+ refused job="(\d+)\.', log, re.MULTILINE)
    assert list(map(int, kept)) == list(range(unread.refusals - dropped))

    unread.agent.call("Acquire", job="later")
    unread.read_until(rb'granted job="later"')
    assert unread.dropped() == dropped

    unread.refuse(600)  # more than the kernel keeps
    assert unread.agent.stop() == 0


def test_a_stalled_reader_does_not_stall_the_verifier(sandbox):
    verifier = sandbox.directory / "verifier"
    verifier.write_text("#!/bin/sh\necho checking >&2; seq 30000 >&2\n")
    verifier.chmod(0o755)
    config = {"verifier": {"program": str(verifier), "timeout": 100}}
    agent = sandbox.agent(topology="SCC", config=config, start=False)
    reader, writer = os.pipe()
    with open(reader, "rb") as log, open(writer, "wb"):
        agent.start(stderr=writer)
        assert agent.call("Acquire", job="a")["cpus"] == "0"
        assert any(line.endswith(b" verifier: checking\n") for line in log.readlines(4096))


def test_lines_for_a_reader_that_has_gone_are_counted(sandbox):
    unread = Unread(sandbox, "pipe")
    os.close(unread.writer)
    os.close(unread.reader)
    unread.refuse(3)
    metrics = unread.agent.ctl("stats", "-prometheus").stdout
    assert "\nbindd_log_lines_dropped_total 3\n" in metrics
