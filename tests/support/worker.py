"""A job with three threads, which does what each line of its input says, and answers in JSON."""

import json
import os
import socket
import subprocess
import sys
import threading
import time

wake = threading.Event()
threads = [threading.Thread(target=wake.wait, daemon=True) for _ in range(2)]
for thread in threads:
    thread.start()
children = []


def masks():
    ids = [0, *(thread.native_id for thread in threads)]
    return [sorted(os.sched_getaffinity(each)) for each in ids]


def pin(cpu):
    """Only its last thread."""
    os.sched_setaffinity(threads[-1].native_id, {cpu})


def spin(seconds):
    while time.thread_time() < seconds:
        pass


def burn(seconds):
    """Uses so much CPU time in two new threads, and gives all that the process has used."""
    burners = [threading.Thread(target=spin, args=[seconds / 2]) for _ in range(2)]
    for burner in burners:
        burner.start()
    for burner in burners:
        burner.join()
    return time.process_time()


def fork():
    children.append(subprocess.Popen(["cat"], stdin=subprocess.PIPE))
    return children[-1].pid


def reap():
    children.pop().communicate()


def call(method, parameters):
    with socket.socket(socket.AF_UNIX) as agent:
        agent.connect(os.environ.get("BINDD_SOCKET", "/run/bindd/bindd.sock"))
        message = {"method": f"io.bindd.Agent.{method}", "parameters": parameters}
        agent.sendall(json.dumps(message).encode() + b"\0")
        reply = b""
        while not reply.endswith(b"\0"):
            reply += agent.recv(65536) or sys.exit("the agent hung up")
    return json.loads(reply[:-1])["parameters"]


for line in sys.stdin:
    name, *arguments = json.loads(line)
    print(json.dumps(globals()[name](*arguments)), flush=True)
