"""What becomes of a job of one CPU in each case, whatever its scheduler.

Every adapter is run against this table, so that they cannot drift apart:

    with arranged(case, agent):
        action, told = adapter.start(case.request, case.requeues)
    check(case, action, told)

Where a scheduler lacks an action, its adapter names the one that stands in for it.
"""

import contextlib
import json
import socketserver
import threading
from typing import NamedTuple

MAX_REQUEUES = 1
ASKS = "bunit=T"
RUN, FAIL = {"when_unreachable": "run"}, {"when_unreachable": "fail"}
REQUEUE = {"when_unbound": "requeue"}


class Case(NamedTuple):
    name: str
    request: str
    # idle; full, with every CPU held; down; or the Varlink error with which the agent answers
    host: str
    action: str
    # Part of what the user is told. Where this is empty, they hear of no trouble.
    told: str = ""
    adapters: dict = {}
    site: dict = {}
    requeues: int = 0

    def config(self, **base):
        adapters = {"max_requeues": MAX_REQUEUES, **base.pop("adapters", {}), **self.adapters}
        return {**base, **self.site, "adapters": adapters}

    @property
    def is_bound(self):
        return self.action == "run" and self.host == "idle" and not self.site

    @property
    def may_use_reserved_cpus(self):
        return self.site.get("observe", False) or not self.site.get("enabled", True)


CASES = [
    Case("a request that fits", ASKS, "idle", "run"),
    Case("no request", "", "idle", "run"),
    Case("no request, where none may run unbound", "", "idle", "run", "", REQUEUE),

    Case("busy", ASKS, "full", "requeue", "busy: "),
    Case("busy once too often", ASKS, "full", "hold", "busy: ", requeues=MAX_REQUEUES),
    Case("never", "bunit=T;bamount=9999", "idle", "requeue", "never: "),
    Case("malformed", "bsort=Q", "idle", "fail", "'Q' is not one of"),
    Case("malformed, with the agent down", "bsort=Q", "down", "fail", "'Q' is not one of", RUN),
    Case("an unknown policy", "bpolicy=thrifty", "idle", "fail", "thrifty"),
    Case("a parent", "bunit=T;parent=7", "idle", "fail", "the scheduler decides"),
    Case("escapes that spell a parent", r"bnear=x\nparent\0757", "idle", "requeue", r"t\0757"),
    Case("forbidden", ASKS, "NotPermitted", "fail", "it went wrong"),
    Case("not enforced", ASKS, "NotEnforced", "requeue", "it went wrong"),
    Case("not enforced, which is not unreachable", ASKS, "NotEnforced", "requeue", "wrong", RUN),

    Case("no request and no room", "", "full", "run", "unbound"),
    Case("no request, and busy", "", "Busy", "run", "unbound"),
    Case("no request, and not enforced", "", "NotEnforced", "run", "unbound", FAIL),
    Case("no request, and forbidden", "", "NotPermitted", "run", "unbound"),
    Case("no room, and the site requeues", "", "full", "requeue", "does not fit", REQUEUE),
    Case("no room once too often", "", "full", "hold", "does not fit", REQUEUE,
         requeues=MAX_REQUEUES),
    Case("forbidden, and the site requeues", "", "NotPermitted", "requeue", "wrong", REQUEUE),

    Case("down, with a request", ASKS, "down", "requeue", "cannot reach"),
    Case("down, without one", "", "down", "run", "unbound"),
    Case("down, and the site requeues", "", "down", "requeue", "cannot reach", REQUEUE),
    Case("down, and all jobs run", ASKS, "down", "run", "unbound", RUN | REQUEUE),
    Case("down, and none does", "", "down", "requeue", "cannot reach", FAIL),

    Case("implicit is off", "", "idle", "run", "", REQUEUE, {"implicit": False}),
    Case("implicit is off, and down", "", "down", "run", "", REQUEUE, {"implicit": False}),
    Case("observing", ASKS, "full", "run", "", REQUEUE, {"observe": True}),
    Case("observing, and malformed", "bsort=Q", "idle", "run", "", {}, {"observe": True}),
    Case("disabled, and down", ASKS, "down", "run", "", FAIL, {"enabled": False}),
]


def check(case, action, told, stand_ins={}):
    """`told` is all that the job's user got to see."""
    assert action == stand_ins.get(case.action, case.action), told
    assert case.told in told
    if case.action == "run" and not case.told:
        assert "unbound" not in told and (case.is_bound or "bindd" not in told)


@contextlib.contextmanager
def failing_agent(path, error):
    """Listens at `path`, and answers every call with one error."""
    refusal = {"refused": error.lower(), "reason": "it went wrong"}
    parameters = refusal if error in ("Busy", "Never") else {"error": "it went wrong"}
    reply = json.dumps({"error": f"io.bindd.Agent.{error}", "parameters": parameters}) + "\0"

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            while calls := self.request.recv(1 << 16):
                self.request.sendall(reply.encode() * calls.count(0))

    with socketserver.ThreadingUnixStreamServer(str(path), Handler) as server:
        server.daemon_threads = True
        path.chmod(0o666)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()
            path.unlink()


@contextlib.contextmanager
def arranged(case, agent):
    """Puts an agent of the harness, which has case.config() and is not started, into that case."""
    if case.host in ("idle", "full"):
        agent.start()
    if case.host == "full":
        agent.call("Acquire", job="other", cpus=agent.status()["free"])
    fails = case.host not in ("idle", "full", "down")
    with failing_agent(agent.socket, case.host) if fails else contextlib.nullcontext():
        yield
