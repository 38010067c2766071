#!/usr/bin/python3 -S
"""Takes runc's place. A container is a process that sleeps until its standard input closes.

Its state is in the folder of the link that it is started by: `calls` has each command line, and a
file `cgroups` names a cpuset below which each container gets its own. The annotation `then` makes
`create` fail or hang.
"""

import json
import os
import sys

home, words = os.path.dirname(sys.argv[0]), sys.argv[1:]


def read(path):
    with open(path) as file:
        return file.read()


def write(path, text, mode="w"):
    with open(path, mode) as file:
        file.write(text)


def option(name):
    return words[words.index(name) + 1]


def create(name):
    config = json.loads(read(option("--bundle") + "/config.json"))
    then = config.get("annotations", {}).get("then")
    if then == "fail":
        sys.exit(3)
    if then == "hang":
        print(os.getpid(), flush=True)
        sys.stdin.read()
    if (pid := os.fork()) == 0:
        os.closerange(1, 3)
        os.execv("/bin/sh", ["sh", "-c", "read line"])
    if os.path.exists(home + "/cgroups"):
        top = read(home + "/cgroups")
        os.mkdir(cgroup := f"{top}/docker-{name}.scope")
        write(cgroup + "/cpuset.mems", read(top + "/cpuset.mems"))
        write(cgroup + "/cpuset.cpus", config["linux"]["resources"]["cpu"]["cpus"])
        write(cgroup + "/cgroup.procs", str(pid))
    state = {"pid": pid, "bundle": option("--bundle"), "listens": os.environ.get("LISTEN_PID"),
             "runtime": os.getpid()}
    write(f"{home}/{name}.state", json.dumps(state))
    if then == "vanish":
        os.kill(pid, 9)
        os.waitpid(pid, 0)


write(home + "/calls", json.dumps(words) + "\n", "a")
if "create" in words:
    create(words[-1])
elif "state" in words:
    print(read(f"{home}/{words[-1]}.state"))
elif "update" in words and os.path.exists(home + "/cgroups"):
    scope = f"{read(home + '/cgroups')}/docker-{words[-1]}.scope"
    write(scope + "/cpuset.cpus", option("--cpuset-cpus"))
elif "exec" in words:
    print(json.dumps(sorted(os.sched_getaffinity(0))))
