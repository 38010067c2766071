"""scripts/lint keeps includes pointing one way."""

import shutil
import subprocess

import pytest

from support.harness import ROOT


def lint_includes(tree, source, header):
    (tree / "scripts").mkdir()
    shutil.copy(ROOT / "scripts/lint", tree / "scripts")
    (tree / source).parent.mkdir(parents=True)
    (tree / source).write_text(f"#include <string>\n#include {header}\n")
    subprocess.run(["git", "init", "-q", tree], check=True)
    return subprocess.run([tree / "scripts/lint", "includes"], capture_output=True, text=True)


@pytest.mark.parametrize("source, header", [
    ("agent/model/a.h", '"agent/model/b.h"'),
    ("agent/tools/draw/a.cc", '"agent/base/b.h"'),
    ("cgroup/a.cc", '"agent/enforce/b.h"'),
    ("agent/service/a.cc", '"cgroup/b.h"'),
    ("plugins/slurm/a.cc", '"plugins/slurm/b.h"'),
    ("plugins/slurm/a.cc", '"agent/client/b.h"'),
    ("plugins/slurm/a.cc", '"agent/enforce/masks.h"'),
])
def test_an_include_of_an_earlier_folder_passes(tmp_path, source, header):
    result = lint_includes(tmp_path, source, header)
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize("source, header", [
    ("agent/base/a.h", '"agent/model/b.h"'),
    ("agent/base/a.h", "<agent/model/b.h>"),
    ("agent/base/a.h", '"../model/b.h"'),
    ("agent/enforce/a.cc", '"cgroup/b.h"'),
    ("cgroup/a.cc", '"agent/service/b.h"'),
    ("agent/tools/a.cc", '"plugins/slurm/b.h"'),
    ("agent/unlisted/a.cc", '"agent/base/b.h"'),
    ("plugins/slurm/a.cc", '"agent/ledger/b.h"'),
    ("plugins/slurm/a.cc", '"agent/enforce/process.h"'),
])
def test_any_other_include_fails_and_is_named(tmp_path, source, header):
    result = lint_includes(tmp_path, source, header)
    assert result.returncode == 1
    assert f"{source}:2: " in result.stderr and header[1:-1] in result.stderr
