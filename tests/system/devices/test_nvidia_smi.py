"""The agent's unit lets the vendor's tool reach the vendor's devices."""

import os
import stat
from pathlib import Path

import cards
from node import Process, call


def test_nvidia_smi_may_open_its_devices_and_no_others():
    stranger = Process("cat")
    for name, device in {"nvidiactl": (195, 255), "nvidia3": (195, 3), "other": (196, 0)}.items():
        Path("/dev", name).unlink(missing_ok=True)
        os.mknod(f"/dev/{name}", stat.S_IFCHR | 0o666, os.makedev(*device))
    # No driver is behind these nodes, so the stand-in asks only for the right to open them.
    tool = Path("/usr/local/bin/nvidia-smi")
    tool.write_text("#!/bin/sh\n[ -w /dev/nvidiactl ] && [ -w /dev/nvidia3 ] && "
                    f"[ ! -w /dev/other ] && echo 00000000:00:10.0, {stranger.pid}\n")
    tool.chmod(0o755)
    cards.pass_for(cards.NVIDIA)
    try:
        answer = call("GpuStrangers")
        while "two seconds" in answer.get("warning", ""):
            answer = call("GpuStrangers")
        assert answer == {"strangers": [{"gpu": "gpu:0", "pid": stranger.pid}]}
    finally:
        cards.pass_for(cards.AMD)
