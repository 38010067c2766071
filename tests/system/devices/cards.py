"""The guest's virtio GPUs, which pass for another vendor's, and shells that try to open them."""

import subprocess
from pathlib import Path

from node import Process, run, systemctl
from support.harness import PATIENCE

AMD, NVIDIA = "0x1002", "0x10de"
CARDS = [Path(f"/sys/bus/pci/devices/0000:00:{slot:x}.0") for slot in (0x10, 0x11, 0x12)]
LOGIN = ["systemd-run", "--quiet", "--scope", "--slice=user.slice"]
ALICE = ["setpriv", "--reuid=alice", "--regid=alice", "--clear-groups"]
ALL = [0, 1, 2]


def load_driver():
    run("modprobe", "virtio-gpu")
    for node in Path("/dev/dri").iterdir():
        node.chmod(0o666)


def pass_for(vendor):
    """The agent counts no virtio device as a GPU, so a file is mounted over each vendor's id."""
    fake = Path("/run/gpu-vendor")
    is_mounted = fake.exists()
    fake.write_text(vendor + "\n")
    for card in [] if is_mounted else CARDS:
        run("mount", "--bind", fake, card / "vendor")
    systemctl("restart bindd.service")


def nodes_of(gpu):
    """Its card node and its render node."""
    return sorted(f"/dev/dri/{node.name}" for node in (CARDS[gpu] / "drm").glob("[cr][ae]*"))


def script_that_opens():
    tries = (f"true <>{node} && echo opened" for gpu in ALL for node in nodes_of(gpu))
    return "{ " + "; ".join(tries) + "; } 2>&1"


def opened(lines):
    """The GPUs whose two nodes that script opened. It must have got EPERM for both of any other."""
    outcomes = [line.rpartition(": ")[2].strip() for line in lines]
    assert set(outcomes) <= {"opened", "Operation not permitted"}, lines
    assert len(outcomes) == 2 * len(ALL) and outcomes[::2] == outcomes[1::2], lines
    return [gpu for gpu in ALL if outcomes[2 * gpu] == "opened"]


class Shell(Process):
    """It ignores its variables."""

    def __init__(self, *prefix):
        super().__init__(*prefix, "sh", echoes=False)
        assert self.says("echo ready") == "ready"

    def lines(self, command, count):
        self.popen.stdin.write(f"{command}\n".encode())
        return [self.popen.stdout.readline().decode().strip() for _ in range(count)]

    def says(self, command):
        return self.lines(command, 1)[0]

    def opens(self):
        return opened(self.lines(script_that_opens(), 2 * len(ALL)))

    def is_shut_out(self):
        """Unlike opens(), this may be asked while the fence changes."""
        return "opened" not in self.lines(script_that_opens(), 2 * len(ALL))

    def child_opens(self, request):
        command = f"bindctl run {request} -deadline {PATIENCE} -- sh -c '{script_that_opens()}'"
        return opened(self.lines(command, 2 * len(ALL)))


def job(request, *prefix):
    return Shell(*prefix, "bindctl", "run", *request.split(), "-deadline", PATIENCE, "--")


def service_opens(*options):
    done = subprocess.run(["systemd-run", "--quiet", "--pipe", "--wait", "--collect", *options,
                           "sh", "-c", script_that_opens() + "; true"],
                          capture_output=True, text=True, timeout=PATIENCE)
    assert done.returncode == 0, str(done)
    return opened(done.stdout.splitlines())
