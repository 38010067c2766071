"""The adapters' scripts, laid out in a sandbox as `meson install` lays them out."""

import json
from pathlib import Path

from support.harness import BUILD

FOLDERS = ("common", "pbs", "gridengine")


def write_script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


def install_adapters(agent):
    """Gives their directory, which also takes what they would keep in /run.

    They drop their environment, so its bindctl names the agent.
    """
    home = agent.directory / "libexec"
    home.mkdir()
    installed = json.loads((BUILD / "meson-info/intro-installed.json").read_text())
    targets = {Path(source): Path(target) for source, target in installed.items()}
    libexec = next(path.parent for path in targets.values() if path.name == "bindd_adapter.py")
    bindir = next(path.parent for path in targets.values() if path.parts[-2:] == ("bin", "bindctl"))
    own_paths = {f"'{bindir}:": f"'{home}:", str(libexec): str(home), "/run/bindd-": f"{home}/run-",
                 "/proc/self/cgroup": f"{home}/cgroup"}
    for source, target in targets.items():
        is_slurms = source.parent.name == "slurm" and target.parent == libexec
        if source.is_file() and (is_slurms or source.parent.name in FOLDERS):
            text = source.read_text()
            for path, own in own_paths.items():
                text = text.replace(path, own)
            (home / target.name).write_text(text)
            (home / target.name).chmod(0o755)
    agent.sandbox.share_programs()
    write_script(home / "bindctl", f"BINDD_SOCKET={agent.socket} BINDD_CONFIG={agent.config} "
                                   f'exec {agent.sandbox.program("bindctl")} "$@"')
    return home
