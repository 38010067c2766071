"""Running `bindctl doctor`, and reading what it says."""

import json

CHECKS = "config socket cgroup binding delegation slurm pbs gridengine count rivals".split()
HOST = "S" + "CTT" * 4


def doctor(ctl, checks, *flags):
    """What the named checks say. Every fault has a fix, and makes the exit code 1."""
    skipped = ",".join(check for check in CHECKS if check not in checks.split())
    done = ctl.ctl("doctor", "-json", "-host", "node07", "-skip", skipped, *flags, expect=None)
    results = json.loads(done.stdout)["checks"]
    faults = [result for result in results if result["status"] == "fault"]
    assert all(fault["fix"] for fault in faults)
    assert done.returncode == bool(faults)
    return results


def assert_sound(results):
    assert {result["status"] for result in results} == {"ok"}, results


def assert_fault(results, check, words):
    """The only fault is of `check`, and it or its fix has `words`."""
    faults = [result for result in results if result["status"] == "fault"]
    assert [fault["check"] for fault in faults] == [check], results
    assert words in f"{faults[0]['detail']} {faults[0]['fix']}"


def write_files(directory, files):
    for name, text in files.items():
        path = directory / name
        if text is not None:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text.replace("@plugindir@", str(directory)))
            path.chmod(0o755)
