"""Each vendor's numbering of GPUs, and the choice of network adapters."""

import pytest

from support.gpu_host import AMD, ETHERNET, INFINIBAND, INTEL, os_device, pci, write_host
from support.harness import SHARED, needs_root, require

COMPOSITE = {"ZE_FLAT_DEVICE_HIERARCHY": "COMPOSITE"}


def port(name, state=4, lid="0x5"):
    return os_device(name, Port1State=state, Port1LID=lid)


def two_tiles(card):
    tiles = os_device(f"ze{card}.0") + os_device(f"ze{card}.1")
    return pci(16 + card, INTEL, os_device(f"ze{card}", tiles))


# The reference data has a file of each of these names, with the same layout.
HOSTS = {
    "amd-runtime-order": ([pci(16, AMD, os_device("rsmi1", AMDUUID="abc"))],
                          [pci(32, AMD, os_device("rsmi0", AMDUUID="def"))]),
    "intel-two-tile-cards": ([two_tiles(0)], [two_tiles(1)]),
    "ib-port-down": ([pci(16, INFINIBAND, port("mlx5_0"))],
                     [pci(32, INFINIBAND, port("mlx5_1", state=1, lid="0xffff"))]),
    "ethernet-rdma-beside-ib": ([pci(16, INFINIBAND, port("mlx5_0")),
                                 pci(17, ETHERNET, port("mlx5_1", lid="0x0"))], []),
}


@pytest.fixture(params=["own", "reference"])
def agent_for(request, sandbox):
    def start(name):
        if request.param == "own":
            return sandbox.agent(topology=write_host(sandbox.directory / "host.xml", *HOSTS[name]))
        if not SHARED.exists():
            pytest.skip("../shared does not exist")
        return sandbox.agent(topology=SHARED / f"inputs/{name}.xml")
    return start


def ranks(agent, count, words, *flags, env=None, torchrun=False):
    """What each rank of a launch makes of `words`, in a shell."""
    rank, size = ("LOCAL_RANK", "LOCAL_WORLD_SIZE") if torchrun else (
        "MPI_LOCALRANKID", "MPI_LOCALNRANKS")
    return [agent.ctl("rank", *flags, "--", "sh", "-c", f"echo {words}",
                      env={rank: number, size: count} | (env or {})).stdout.strip()
            for number in range(count)]


def test_rocm_counts_in_its_own_order_and_hip_within_that(agent_for):
    agent = agent_for("amd-runtime-order")
    words = "$BINDD_CPUS $ROCR_VISIBLE_DEVICES $HIP_VISIBLE_DEVICES $CUDA_VISIBLE_DEVICES"
    assert ranks(agent, 2, words) == ["0-1 1 0", "2-3 0 0"]
    assert ranks(agent, 2, words, torchrun=True) == ["0-1 1,0 0,1", "2-3 1,0 0,1"]
    assert ranks(agent, 1, words, env={"CUDA_VISIBLE_DEVICES": 0}) == ["2-3 0 0"]


def test_an_inherited_uuid_names_its_card(sandbox):
    host = write_host(sandbox.directory / "host.xml", *HOSTS["amd-runtime-order"])
    placed = sandbox.json("place", "-topology", host, "-bgpus", 1,
                          env={"ROCR_VISIBLE_DEVICES": "GPU-0000000000000def"})
    assert (placed["cpus"], placed["gpus"]) == ("2-3", ["gpu:1"])


@pytest.mark.parametrize("mask", ["1", "1.0"])
def test_a_composite_mask_names_cards(agent_for, mask):
    placed = agent_for("intel-two-tile-cards").json("place", "-bnear", "auto",
                                                    env=COMPOSITE | {"ZE_AFFINITY_MASK": mask})
    assert placed["cpus"] == "2"


def test_level_zeros_hierarchy_is_kept_and_its_order_is_not_relied_on(agent_for):
    agent = agent_for("intel-two-tile-cards")
    words = "$ZE_FLAT_DEVICE_HIERARCHY $ZE_AFFINITY_MASK"
    assert ranks(agent, 2, words, env=COMPOSITE) == ["COMPOSITE 0", "COMPOSITE 1"]
    assert ranks(agent, 4, "$ZE_AFFINITY_MASK", env=COMPOSITE) == ["0.0", "0.1", "1.0", "1.1"]
    assert ranks(agent, 2, words) == ["FLAT 0,1", "FLAT 2,3"]
    words = "$BINDD_CPUS $ZE_AFFINITY_MASK"
    assert ranks(agent, 2, words, env=COMPOSITE, torchrun=True) == ["0-1 0,1", "2-3 0,1"]
    assert ranks(agent, 2, words, "-bgpus", 2, torchrun=True) == ["0-1 0,2", "2-3 0,2"]


def test_composite_ranks_get_whole_cards_though_they_do_not_divide_them(sandbox):
    host = write_host(sandbox.directory / "host.xml", map(two_tiles, range(3)), cores=4)
    agent = sandbox.agent(topology=host)
    assert ranks(agent, 2, "$ZE_AFFINITY_MASK", env=COMPOSITE) == ["0,1", "2"]


@pytest.mark.parametrize("name", ["ib-port-down", "ethernet-rdma-beside-ib"])
def test_no_rank_gets_a_dead_or_a_slow_adapter(agent_for, name):
    agent = agent_for(name)
    assert ranks(agent, 2, "$BINDD_INFINIBAND") == ["mlx5_0", "mlx5_0"]
    layout = agent.json("place", "-slots", 2, "-cores", 2)["layout"]
    assert [slot["nics"] for slot in layout] == [["mlx5_0"], ["mlx5_0"]]


@pytest.mark.parametrize("best, other", [
    (pci(16, "0200 [1d0f:efa2]", port("rdmap16s0", lid="0x0")),
     pci(32, INFINIBAND, port("mlx5_1"))),
    (pci(16, ETHERNET, port("mlx5_0", lid="0x0")), pci(32, ETHERNET, os_device("eth0"), speed=1)),
    (pci(16, ETHERNET, port("mlx5_0")), pci(32, INFINIBAND, port("mlx5_1", lid="0x0")))],
    ids=["efa", "rdma-over-plain-ethernet", "ports-in-another-mode"])
def test_the_better_kind_of_adapter_is_named_though_it_is_further(sandbox, best, other):
    host = write_host(sandbox.directory / "host.xml", [best], [other])
    near, far = sandbox.json("place", "-topology", host, "-slots", 2, "-cores", 2)["layout"]
    assert far["nics"] == near["nics"] and f'"{far["nics"][0]}"' in best


class Kernel:
    """Made-up drivers' files, which the programs see in a mount namespace of their own."""

    def __init__(self, sandbox):
        needs_root()
        require(sandbox.run(["unshare", "-m", "true"], expect=None).returncode == 0,
                "needs mount namespaces")
        self.sandbox, self.root = sandbox, sandbox.directory / "kernel"
        folders = ["sys/class", "sys/bus"]
        for folder in folders:
            (self.root / folder).mkdir(parents=True)
        mounts = "".join(f"mount --bind {self.root}/{folder} /{folder}; " for folder in folders)
        self.prefix = ["unshare", "-m", "sh", "-ec", mounts + 'exec "$@"', "sh"]

    def write(self, path, text=""):
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).write_text(text)

    def agent(self, *devices):
        host = write_host(self.sandbox.directory / "host.xml", *devices, cores=1)
        agent = self.sandbox.agent(enforce="none", start=False)
        agent.start(prefix=[*self.prefix, "env", f"HWLOC_XMLFILE={host}"])
        return agent


def test_a_port_is_judged_at_the_launch(sandbox):
    kernel = Kernel(sandbox)
    states = [f"sys/class/infiniband/mlx5_{number}/ports/1/state" for number in (0, 1)]
    kernel.write(states[0], "4: ACTIVE\n")
    kernel.write(states[1], "1: DOWN\n")
    agent = kernel.agent(*HOSTS["ib-port-down"])
    assert ranks(agent, 1, "$BINDD_INFINIBAND") == ["mlx5_0"]
    kernel.write(states[0], "2: INIT\n")
    kernel.write(states[1], "4: ACTIVE\n")
    assert ranks(agent, 1, "$BINDD_INFINIBAND") == ["mlx5_1"]


def test_the_kernel_tells_of_partitions_and_of_cards_for_virtual_machines(sandbox):
    kernel = Kernel(sandbox)
    for partition in range(3):
        kernel.write(f"sys/class/kfd/kfd/topology/nodes/{partition + 1}/properties",
                     f"location_id {0x1000 + partition}\ndrm_render_minor {128 + partition}\n")
    kernel.write("sys/bus/pci/devices/0000:20:00.0/class")
    (kernel.root / "sys/bus/pci/devices/0000:20:00.0/driver").symlink_to("../../drivers/vfio-pci")
    agent = kernel.agent([pci(16, AMD), pci(32, AMD)])
    assert agent.status()["free_gpus"] == ["gpu:0", "gpu:1", "gpu:2"]
    assert len(agent.json("topology")["devices"]) == 4


def test_a_memory_fence_includes_the_memory_of_nvidias_gpus(sandbox):
    root = sandbox.directory / "root"
    files = {"sys/devices/system/cpu/online": "0", "sys/devices/system/node/online": "0-1",
             "proc/driver/nvidia/gpus/0000:10:00.0/numa_status": "Node: 1",
             "sys/bus/pci/devices/0000:10:00.0/local_cpus": "1"}
    for name in ("core_cpus", "package_cpus"):
        files[f"sys/devices/system/cpu/cpu0/topology/{name}"] = "1"
    for node, cpus in enumerate("10"):
        files[f"sys/devices/system/node/node{node}/cpumap"] = cpus
        files[f"sys/devices/system/node/node{node}/meminfo"] = f"Node {node} MemTotal: 1024 kB"
    for path, text in files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(text + "\n")
    agent = sandbox.agent(enforce="none", start=False)
    agent.start(prefix=["env", f"HWLOC_FSROOT={root}"])
    assert agent.json("acquire", "-job", "a", "-bmem", "local")["memory_nodes"] == "0-1"
