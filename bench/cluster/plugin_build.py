"""The controller's two plugins, built with other options than the rest of bindd."""

import fcntl
import os
import subprocess
from pathlib import Path

TARGETS = ["plugins/slurm/select/select_cons_tres.so",
           "plugins/slurm/controller/submit/job_submit_bindd.so"]


def build_plugins(name: str, *options: str) -> Path:
    """Returns a folder for PluginDir. `options` are Meson's, and `name` stands for them."""
    build = Path("/build") / name
    folder = build / "plugindir"
    folder.mkdir(parents=True, exist_ok=True)
    with (build / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        source = os.environ["BINDD_SLURM_SOURCE"]
        rules = build / "build.ninja"
        if not rules.exists() or source not in rules.read_text():
            subprocess.run(["meson", "setup", "--reconfigure", build, "/src", "-Dtests=disabled",
                            f"-Dslurm_source={source}", *options],
                           check=True, stdout=subprocess.DEVNULL)
        subprocess.run(["ninja", "--quiet", "-j2", "-C", build, *TARGETS], check=True, stdout=2)
        for target in TARGETS:
            if not (link := folder / Path(target).name).is_symlink():
                link.symlink_to(build / target)
    return folder
