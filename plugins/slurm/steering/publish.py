#!/usr/bin/python3
"""Tells slurmctld what fits on this node, whenever that changes. No job ever waits for this."""

import argparse
import json
import os
import random
import select
import socket
import subprocess
import sys
import time
from typing import Any, Dict, List, NamedTuple, Optional

from slurm_steering import (IDLE, PREFIX, RUNGS, Settings, SlurmError, kind_name, log, parse_extra,
                            rows, slurm)

BINDCTL = os.path.join(os.path.dirname(os.path.abspath(__file__)), "bindctl")
FEATURE = PREFIX + "fit"
TIME = PREFIX + "time"
BURST = 4  # updates that need not wait for --interval
SOONEST_CHECK = 0.8  # of --check, so that the nodes do not all ask at once
RETRY_SECONDS = 2
LOSER_SECONDS = 6  # by when a job that lost a race here may start again

Fit = Dict[str, Any]  # an answer of `bindctl fit`


class Offer(NamedTuple):
    extra: Dict[str, Any]
    features: List[str]

    def may_stand_for(self, newer: "Offer") -> bool:
        """Room in a socket or a NUMA node grows with nearly every job that ends, and few jobs ask
        for it. Promising too little of it gets no job refused, so that news can wait.
        """
        def may_stand(key: str) -> bool:
            old, new = self.extra[key], newer.extra[key]
            return bool(old <= new if key.endswith(("_in_N", "_in_S")) else old == new)

        return (self.features == newer.features and self.extra.keys() == newer.extra.keys()
                and all(map(may_stand, self.extra)))


class Summary:
    """The agent's answer, in the CPUs that Slurm counts."""

    def __init__(self, fit: Fit, slurms_cpus: int) -> None:
        self.available: Dict[str, int] = fit["available"]
        self.capacity: Dict[str, int] = {key: n for key, n in fit["capacity"].items() if n > 0}
        self.unit_cores: Dict[str, int] = fit["unit_cores"]
        counts_threads = slurms_cpus >= fit["capacity"]["T"] + fit["capacity"]["ET"]
        self.unit_cpus: Dict[str, int] = fit["unit_threads" if counts_threads else "unit_cores"]
        if not counts_threads:  # how many threads make a core is then for the user to say
            self.unit_cpus = {**self.unit_cpus, "T": 0, "ET": 0}
        ranges = (piece.split("-") for piece in fit["unsplit"].split(",") if piece)
        self.unsplit = {size for ends in ranges for size in range(int(ends[0]), int(ends[-1]) + 1)}

    def idle(self) -> str:
        return " ".join(f"{measure}={count}x{self.unit_cpus.get(measure, 0)}"
                        for measure, count in self.capacity.items())

    def published(self, measure: str) -> int:
        count, capacity = self.available[measure], self.capacity[measure]
        if self.unit_cores.get(measure) == 1 and "E" not in self.capacity:
            return capacity  # Slurm counts cores of one kind by itself
        if "_in_" in measure and not measure.startswith("X") and count < capacity:
            count = max(rung for rung in [0, *RUNGS] if rung <= count)
        return count

    def has_spare_caches(self, cores: int) -> bool:
        """Slurm sends a burst of jobs to one node for as long as it counts free cores there.

        So a node invites a job only if the next one or two would find whole caches too.
        """
        if self.capacity.get("X", 0) <= self.capacity.get("S", 0):
            return True
        cache = self.unit_cores["X"]
        spare = min(2 if cores <= 2 * cache else 1, (self.available["C"] - cores) // cache)
        return self.available["X"] >= cores // cache + spare

    def features(self) -> List[str]:
        """One for each rung whose sizes, down to the rung below, all fit unsplit."""
        features = []
        per_core = max(1, self.unit_cpus["C"])
        for below, rung in zip(RUNGS, RUNGS[1:]):
            largest = min(-(-rung // per_core), self.capacity.get("C", 0))
            sizes = range(below // per_core + 1, largest + 1)
            if sizes and self.unsplit.issuperset(sizes) and self.has_spare_caches(largest):
                features.append(f"{FEATURE}{rung}")
        return features


class Node:
    """This node's record in slurmctld, of which the site's own features and keys stay."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.read_settings()
        self.read()

    def read_settings(self) -> None:
        self.settings = Settings()
        self.settings_at = time.monotonic()

    def read(self) -> None:
        # Unlike scontrol, sinfo fetches only the node that it is asked about.
        found = rows("sinfo", ["CPUs", "Features", "features_act", "Extra"], "--Node",
                     f"--nodes={self.name}")
        if not found:
            raise SlurmError(f"no partition has a node {self.name}; set SLURMD_NODENAME")
        cpus, available, active, extra = found[0]
        self.cpus = int(cpus)
        self.features = {"AvailableFeatures": available, "ActiveFeatures": active}
        self.extra = parse_extra(extra)

    def offer_for(self, fit: Optional[Fit]) -> Offer:
        if fit is None:  # the agent is down, but its node is still of the same kind
            return Offer({key: text for key, text in (self.extra or {}).items() if key == IDLE}, [])
        if fit["mode"] != "enforcing":
            return Offer({}, [])
        summary = Summary(fit, self.cpus)
        extra: Dict[str, Any] = {PREFIX + key: summary.published(key) for key in summary.capacity}
        extra[PREFIX + "kind"] = kind_name(summary.idle())
        return Offer({**extra, PREFIX + "name": self.name, IDLE: summary.idle()},
                     summary.features() if self.settings.preferences else [])

    def write(self, offer: Offer, renew: bool) -> bool:
        """Sends what differs, and says whether anything did. `renew` sends a new time anyway."""
        changes = {}
        if any(self.with_features(old, offer) != old for old in self.features.values()):
            changes = {key: self.with_features(old, offer) for key, old in self.features.items()}
        if self.extra is None:
            log(f"the Extra of {self.name} is not a JSON object, and is left as it is")
        else:
            extra = {key: value for key, value in self.extra.items() if not key.startswith(PREFIX)}
            extra.update(offer.extra)
            if renew or extra != {key: value for key, value in self.extra.items() if key != TIME}:
                if PREFIX + "name" in extra:
                    extra[TIME] = int(time.time())
                changes["Extra"] = json.dumps(extra, separators=(",", ":")) if extra else ""
        if changes:
            slurm("scontrol", "update", f"NodeName={self.name}",
                  *(f"{key}={value}" for key, value in changes.items()))
        return bool(changes)

    @staticmethod
    def with_features(old: str, offer: Offer) -> str:
        sites = [name for name in old.split(",") if name and not name.startswith(FEATURE)]
        return ",".join(sites + offer.features)


class Watch:
    """The agent's latest answer, which is None while it is down."""

    def __init__(self) -> None:
        self.fit: Optional[Fit] = None
        self.start()

    def start(self) -> None:
        self.pending = b""
        self.restart_at: Optional[float] = None
        self.process = subprocess.Popen([BINDCTL, "fit", "-json", "-watch", "-deadline", "5"],
                                        stdout=subprocess.PIPE)

    def wait(self, until: Optional[float], *others: socket.socket) -> bool:
        """Says whether the agent has answered or gone by then, or before `others` can be read."""
        if self.restart_at is not None:
            wake = min(self.restart_at, until or self.restart_at)
            time.sleep(max(0, wake - time.monotonic()))
            if wake == self.restart_at:
                self.start()
            return False
        pipe = self.process.stdout
        assert pipe
        timeout = None if until is None else max(0, until - time.monotonic())
        if pipe.fileno() not in select.select([pipe.fileno(), *others], [], [], timeout)[0]:
            return False
        chunk = os.read(pipe.fileno(), 1 << 16)
        *lines, self.pending = (self.pending + chunk).split(b"\n")
        if lines:
            answer = json.loads(lines[-1])
            if "error" in answer and self.fit is not None:
                log(answer["error"])
            self.fit = None if "error" in answer else answer
        if not chunk:
            pipe.close()
            self.process.wait()
            self.fit = None
            self.restart_at = time.monotonic() + RETRY_SECONDS
        return bool(lines) or not chunk


class Losers:
    """The plugin's word that a job lost a race here.

    Slurm does not look at its queue when such a job's start time comes, but does after an update.
    """

    def __init__(self, directory: str) -> None:
        path = os.path.join(directory, "publisher.sock")
        os.makedirs(directory, 0o755, exist_ok=True)
        if os.path.exists(path):
            os.unlink(path)
        self.socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self.socket.bind(path)
        os.chmod(path, 0o600)
        self.times: List[float] = []

    def next_time(self) -> float:
        while select.select([self.socket], [], [], 0)[0]:
            self.socket.recv(1)
            self.times.append(time.monotonic() + LOSER_SECONDS)
        return self.times[0] if self.times else float("inf")

    def take_due(self) -> bool:
        count = len(self.times)
        self.times = [moment for moment in self.times if moment > time.monotonic()]
        return len(self.times) < count


class Publisher:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.watch = Watch()
        self.losers = Losers(options.state_dir)
        self.node: Optional[Node] = None
        self.sent: Optional[Offer] = None
        self.has_news = False  # since the last update, though they may round to the same offer
        self.check_at = 0.0
        self.send_at = 0.0
        self.failure = ""

    def run(self) -> None:
        while not self.watch.wait(None):
            pass
        while True:
            routine = min(self.check_at, self.losers.next_time())
            due = max(self.send_at, 0 if self.is_behind() else routine)
            if due <= time.monotonic():
                self.try_to_send()
            elif self.watch.wait(due, self.losers.socket):
                self.has_news = True
                self.report_if_current()

    def is_behind(self) -> bool:
        return not (self.node and self.sent
                    and self.sent.may_stand_for(self.node.offer_for(self.watch.fit)))

    def try_to_send(self) -> None:
        try:
            self.send()
            self.failure = ""
            self.report_if_current()
        except SlurmError as error:
            if str(error) != self.failure:
                log(error)
            self.failure = str(error)
            self.node = None
            self.send_at = time.monotonic() + RETRY_SECONDS * random.uniform(1, 5)

    def send(self) -> None:
        # A reconfiguration or a restart of the controller drops the features, and tells nobody.
        is_check = not self.is_behind()
        if self.node is None:
            self.node = Node(self.options.node)
        else:
            self.node.read()
            # By the clock, since a busy node never comes to a check.
            if time.monotonic() - self.node.settings_at >= self.options.check * SOONEST_CHECK:
                self.node.read_settings()
        offer = self.node.offer_for(self.watch.fit)
        # A job that this node refused may return only once the node has a later time.
        renew = self.losers.take_due() or self.sent is None or (is_check and self.has_news)
        if self.node.write(offer, renew and self.watch.fit is not None):
            self.has_news = False
        self.sent = offer
        now, interval = time.monotonic(), self.options.interval
        self.send_at = max(self.send_at, now - (BURST - 1) * interval) + interval
        self.check_at = now + self.options.check * random.uniform(SOONEST_CHECK, 1)

    def report_if_current(self) -> None:
        if self.options.verbose and not self.is_behind():
            fit = self.watch.fit
            line = f"current: {fit['available']['C']} free cores" if fit else "withdrawn"
            print(line, flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--node", help="its name in Slurm ($SLURMD_NODENAME, else the host's)",
                        default=os.getenv("SLURMD_NODENAME") or socket.gethostname().split(".")[0])
    parser.add_argument("--interval", type=float, default=1, metavar="SECONDS",
                        help=f"between updates, after a burst of {BURST} (1)")
    parser.add_argument("--check", type=float, default=60, metavar="SECONDS",
                        help="between looks at what the controller has (60)")
    parser.add_argument("--state-dir", default="/run/bindd-slurm", metavar="DIR",
                        help="the plugin's state_dir (%(default)s)")
    parser.add_argument("--withdraw", action="store_true", help="say that nothing fits, and exit")
    parser.add_argument("--verbose", action="store_true",
                        help="print a line whenever the controller is up to date")
    options = parser.parse_args()
    if not (options.interval >= 0 and options.check > 0):
        parser.error("--check must be positive, and --interval not negative")
    if not options.withdraw:
        Publisher(options).run()
    try:
        node = Node(options.node)
        node.write(node.offer_for(None), renew=False)
    except SlurmError as error:
        log(error)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
