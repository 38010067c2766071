"""The PBS and Grid Engine adapters, laid out in a sandbox as `meson install` lays them out."""

import json
import shutil
from pathlib import Path

from support.harness import BUILD


def write_script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


def install_adapters(agent):
    """Gives their directory. They drop their environment, so its bindctl names the agent."""
    home = agent.directory / "libexec"
    home.mkdir()
    installed = json.loads((BUILD / "meson-info/intro-installed.json").read_text())
    targets = {Path(source): Path(target) for source, target in installed.items()}
    libexec = next(path.parent for path in targets.values() if path.name == "bindd_adapter.py")
    for source, target in targets.items():
        if source.parent.name in ("common", "pbs", "gridengine") and source.is_file():
            (home / target.name).write_text(source.read_text().replace(str(libexec), str(home)))
            shutil.copymode(source, home / target.name)
    agent.sandbox.share_programs()
    write_script(home / "bindctl", f"BINDD_SOCKET={agent.socket} BINDD_CONFIG={agent.config} "
                                   f'exec {agent.sandbox.program("bindctl")} "$@"')
    return home
