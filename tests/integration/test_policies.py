"""Each built-in policy has the effect that it is named for, where the default does not."""

import json
import re
from collections import Counter

from support.harness import ROOT, cpu_set

# Two sockets, each with two NUMA nodes, each with two L3 caches of four cores.
HOST = ("S" + ("N" + "XCCCC" * 2) * 2) * 2
SOCKET, NODE, CACHE = 16, 8, 4


def domains(cpus, size):
    return Counter(cpu // size for cpu in cpus)


def grants(sandbox, held, sizes, **request):
    """The CPUs of jobs of these sizes, on a host where another holds `held`."""
    agent = sandbox.agent(topology=HOST)
    agent.call("Acquire", job="earlier", cpus=held)
    return [cpu_set(agent.call("Acquire", job=str(n), bamount=size, **request)["cpus"])
            for n, size in enumerate(sizes)]


def test_energy_fills_a_die_and_a_socket_before_waking_another(sandbox):
    awake = {29}
    for cpus in grants(sandbox, "29", [1, 2, 3, 1, 4, 4, 1], bpolicy="energy"):
        awake |= cpus
        for size in (CACHE, SOCKET):
            assert len(domains(awake, size)) == -(-len(awake) // size)
    assert grants(sandbox, "29", [1]) == [{0}]


def test_thermal_keeps_the_load_even(sandbox):
    busy = {0}
    for cpus in grants(sandbox, "0", [1, 2, 1, 3, 4, 1, 5, 2], bpolicy="thermal"):
        busy |= cpus
        for size in (CACHE, SOCKET):
            loads = [domains(busy, size)[domain] for domain in range(32 // size)]
            assert max(loads) - min(loads) <= 1
    assert grants(sandbox, "0", [3]) == [{1, 2, 3}]


def test_cache_shares_no_l3_while_one_is_free(sandbox):
    def jobs_in_caches(**request):
        jobs = [{0}, *grants(sandbox, "0", [1, 2, 3, 1, 2, 4, 1], **request)]
        return Counter(cache for cpus in jobs for cache in domains(cpus, CACHE))

    assert max(jobs_in_caches(bpolicy="cache").values()) == 1
    assert max(jobs_in_caches().values()) == 3


def test_bandwidth_uses_every_memory_controller(sandbox):
    agent = sandbox.agent(topology=HOST)
    grant = agent.json("acquire", "-job", "stream", "-bamount", 8, "-bpolicy", "bandwidth")
    assert domains(cpu_set(grant["cpus"]), NODE) == {0: 2, 1: 2, 2: 2, 3: 2}
    assert (grant["memory_policy"], grant["memory_nodes"]) == ("interleave", "0-3")
    assert sandbox.json("place", "-topology", HOST, "-bamount", 8)["mems"] == "0"


def test_the_guide_s_licence_example(sandbox):
    example = re.search(r"```json\n(.*?)```", (ROOT / "docs/policies.md").read_text(), re.S)
    agent = sandbox.agent(topology=HOST, config=json.loads(example.group(1)))

    def acquire(job, cores, *flags, **options):
        return agent.json("acquire", "-job", job, "-cores", cores, *flags, **options)

    assert acquire("other", 12)["cpus"] == "16-27"
    assert acquire("solver", 12, "-bpolicy", "licensed")["cpus"] == "0-11"
    assert acquire("second", 6, "-bpolicy", "licensed", expect=75)["refused"] == "busy"
    assert acquire("spill", 6)["cpus"] == "12-15,28-29"
