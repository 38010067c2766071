"""The SPANK plugin as a file. The guest's slurm suite runs it."""

import subprocess

from support.harness import BUILD, require

PLUGIN = BUILD / "plugins/slurm/spank_bindd.so"


def test_the_plugin_exports_only_spank_symbols():
    require(PLUGIN.exists(), "built without Slurm's headers")
    listing = subprocess.check_output(["nm", "-D", "--defined-only", "-j", PLUGIN], text=True)
    others = {name for name in listing.split() if not name.startswith("slurm_spank_")}
    assert others == {"plugin_name", "plugin_type", "plugin_version", "spank_plugin_version"}
    assert "slurm_spank_init" in listing.split()
