"""The copy of pbs_mom that becomes a task: it runs the launch hook as its child, and then execs.

usage: task.py EVENT PBS_PYTHON...; the first line that it prints is what the hook did.
"""

import json
import os
import subprocess
import sys

line = subprocess.check_output(sys.argv[2:], input=sys.argv[1].encode())
os.write(1, line)
did = json.loads(line)
if did["accepted"]:
    if not json.loads(sys.argv[1])["argv"]:  # a script's shell is named only now
        did["argv"][:1] = ["-" + os.path.basename(did["progname"])]
    os.execve(did["progname"], did["argv"], did["env"])
