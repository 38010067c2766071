"""A QEMU guest that runs shell commands, which reach it through a shared folder."""

import os
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
SOURCE = HERE.parents[1]

NUMA_NODES = 4
NODE_MEGABYTES = 768
BOOT_SECONDS = 900
# With norandmaps QEMU need not translate a program anew at each start, which takes three times as
# long.
KERNEL_OPTIONS = (
    "console=ttyS0 quiet panic=-1 mitigations=off nokaslr nowatchdog no_timer_check tsc=reliable "
    "cryptomgr.notests audit=0 init_on_alloc=0 apparmor=0 rcupdate.rcu_cpu_stall_suppress=1 "
    "systemd.unit=multi-user.target norandmaps maxcpus=1 ONLINE_CPUS=8"
)


class GuestError(Exception):
    """The guest could not be set up, or took too long."""


class GuestDied(GuestError):
    """The emulator ended by itself."""


@dataclass(frozen=True)
class System:
    """A release of Debian and a version of cgroups, written as in "trixie-v2"."""

    release: str
    cgroup: str

    @staticmethod
    def parse(text: str) -> "System":
        return System(*text.split("-"))

    def __str__(self) -> str:
        return f"{self.release}-{self.cgroup}"


def prepare(script: str, release: str) -> Path:
    """Runs `image` or `build`, and returns the folder that it has brought up to date."""
    return Path(subprocess.check_output([HERE / script, release], text=True).strip())


def start_time(pid: int) -> int | None:
    """Tells a live process from a dead one, and from a later one with its number."""
    state, *fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return None if state == "Z" else int(fields[18])


def hardware() -> list[str]:
    """Two sockets of two cores of two threads, each core a NUMA node."""
    words = ["-accel", "tcg,thread=multi", "-machine", "q35", "-cpu", "Nehalem",
             "-smp", "8,sockets=2,cores=2,threads=2", "-m", f"{NUMA_NODES * NODE_MEGABYTES}M"]
    for node in range(NUMA_NODES):
        words += ["-object", f"memory-backend-ram,id=ram{node},size={NODE_MEGABYTES}M",
                  "-numa", f"node,nodeid={node},cpus={2 * node}-{2 * node + 1},memdev=ram{node}"]
    for node in range(NUMA_NODES):
        for other in range(node + 1, NUMA_NODES):
            distance = 12 if node // 2 == other // 2 else 32
            words += ["-numa", f"dist,src={node},dst={other},val={distance}"]
    return words


def gpu_hardware(count: int) -> list[str]:
    """PCI devices with real DRM nodes, once the module virtio-gpu is loaded."""
    return [word for card in range(count)
            for word in ("-device", f"virtio-gpu-pci,addr={0x10 + card:x}")]


def quoted(path: Path) -> str:
    return str(path).replace(",", ",,")


def share(tag: str, folder: Path, writable: bool = False) -> list[str]:
    return ["-virtfs", f"local,path={quoted(folder)},mount_tag={tag},security_model=none,"
            f"multidevs=remap,readonly={'off' if writable else 'on'}"]


@dataclass
class Machine:
    """The guest whose /exchange is `folder`. It outlives this process unless it is stopped."""

    folder: Path

    def boot(self, system: System, build: Path, kernel_options: str = "", gpus: int = 0) -> None:
        image = prepare("image", system.release)
        self.folder.mkdir(parents=True, exist_ok=True)
        for unread in self.folder.glob("*.todo"):
            unread.unlink()
        shutil.copy(HERE / "boot", self.folder)
        (self.folder / "system").write_text(str(system))
        unified = f"systemd.unified_cgroup_hierarchy={int(system.cgroup == 'v2')}"
        started = time.monotonic()
        command: list[str | Path] = [
            "qemu-system-x86_64", *hardware(), *gpu_hardware(gpus), "-nodefaults", "-nic", "none",
            "-display", "none", "-no-reboot", "-serial", "stdio",
            "-kernel", image / "kernel", "-initrd", image / "initramfs",
            "-append", f"{KERNEL_OPTIONS} {unified} {kernel_options}",
            "-drive", f"file={quoted(image / 'disk')},format=raw,if=virtio,snapshot=on",
            *share("exchange", self.folder, writable=True), *share("src", SOURCE),
            *share("build", build)]
        # In a session of its own, it would have to share the CPUs evenly with niced builds.
        with (self.folder / "console").open("wb") as console:
            qemu = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=console,
                                    stderr=console, process_group=0)
        (self.folder / "pid").write_text(f"{qemu.pid} {start_time(qemu.pid)}")
        self.execute("true", BOOT_SECONDS)
        print(f"guest: {system} is up after {time.monotonic() - started:.0f} s", flush=True)

    def system(self) -> System | None:
        """What it runs, while it runs."""
        return System.parse((self.folder / "system").read_text()) if self.pid() else None

    def pid(self) -> int | None:
        """QEMU's process, while it runs."""
        try:
            pid, started = map(int, (self.folder / "pid").read_text().split())
            return pid if start_time(pid) == started else None
        except (OSError, ValueError):
            return None

    def stop(self) -> None:
        if pid := self.pid():
            os.kill(pid, signal.SIGKILL)

    def execute(self, command: str, seconds: float) -> int:
        """Runs `command` as root, copies its output to ours, and returns its exit status."""
        name = self.folder / f"command-{time.time_ns()}"
        log, status = name.with_suffix(".log"), name.with_suffix(".status")
        log.touch()
        name.write_text(command)
        name.rename(name.with_suffix(".todo"))
        deadline = time.monotonic() + seconds
        with log.open("rb") as output:
            while True:
                ended = status.exists()
                sys.stdout.buffer.write(output.read())
                sys.stdout.flush()
                if ended:
                    return int(status.read_text())
                if not self.pid():
                    raise GuestDied(self.with_console("died"))
                if time.monotonic() > deadline:
                    raise GuestError(self.with_console(f"did not finish in {seconds:.0f} s"))
                time.sleep(0.2)

    def with_console(self, what: str) -> str:
        console = self.folder / "console"
        text = console.read_text(errors="replace") if console.exists() else ""
        return f"the guest {what}; its console ends:\n{text[-4000:]}"
