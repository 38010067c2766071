"""What a job is told: its variables, and the forms for MPI and OpenMP."""

import os

import pytest

# Two sockets of two cores, with CPUs numbered as on most x86 hosts.
HOST = "synthetic:package:2 [numa] core:2 pu:2(indexes=0,4,1,5,2,6,3,7)"


@pytest.fixture
def agent(sandbox):
    agent = sandbox.agent(topology=HOST)
    agent.ctl("acquire", "-job", "other")
    return agent


def variables_of_run(agent, *flags, **options):
    lines = agent.ctl("run", *flags, "--", "env", "-0", **options).stdout.split("\0")[:-1]
    return dict(line.split("=", 1) for line in lines)


def test_run_and_env_give_the_same_variables(agent):
    expected = {
        "BINDD_JOB": "a", "BINDD_CPUS": "1-2,5-6", "BINDD_MEMS": "0-1", "BINDD_SLOTS": "1,5;2,6",
        "BINDD_TOPOLOGY": "NSCTTcttNScttCTT", "SGE_BINDING_TOPOLOGY": "NSCTTcttNScttCTT",
        "SGE_BINDING_INSTANCE": "set", "SGE_BINDING_CPUSET": "0x00000066", "BINDD_CORES": "2"}
    agent.ctl("acquire", "-job", "a", "-slots", 2)
    assert agent.json("env", "-job", "a") == expected
    plain = agent.ctl("env", "-job", "a", "-format", "plain").stdout
    assert dict(line.split("=") for line in plain.splitlines()) == expected
    assert variables_of_run(agent, "-job", "a").items() >= expected.items()


def test_a_slot_has_its_own_cpus(agent):
    agent.ctl("acquire", "-job", "a", "-slots", 2)
    slot = agent.json("env", "-job", "a", "-slot", 1)
    assert (slot["BINDD_SLOT"], slot["BINDD_CPUS"]) == ("1", "2,6")
    agent.ctl("env", "-job", "a", "-slot", 2, expect=64)


def test_an_unbound_job_inherits_no_binding(agent):
    stale = dict.fromkeys(["BINDD_CPUS", "BINDD_SLOT", "SGE_BINDING_CPUSET", "BINDD_GPUS"], "7")
    found = variables_of_run(agent, "-bamount", 0, env=stale)
    assert [found[f"SGE_BINDING_{name}"] for name in ("INSTANCE", "TOPOLOGY", "CPUSET")] == [
        "NONE", "NONE", "0x0"]
    assert found["BINDD_CPUS"] == "" and not {"BINDD_SLOT", "BINDD_GPUS"} & set(found)


def test_pe_gives_socket_core_pairs(agent):
    found = variables_of_run(agent, "-binstance", "pe", "-bamount", 2)
    assert (found["SGE_BINDING_INSTANCE"], found["BINDD_PAIRS"]) == ("pe", "0:1,1:0")


@pytest.mark.parametrize("job", ["10[2].node1", "../x", "it's $(exit 9) `id` \\ \"é\"", "-x"])
def test_any_id_survives_eval(sandbox, agent, job):
    agent.ctl("acquire", f"-job={job}")
    script = 'eval "$(bindctl env -job="$1")"; printenv BINDD_JOB; printenv BINDD_SLOT || true'
    shell = sandbox.run(["sh", "-c", script, "sh", job], env=agent.variables | {"BINDD_SLOT": 3})
    assert shell.stdout == f"{job}\n"


def test_forms_for_mpi_and_openmp(agent):
    agent.ctl("acquire", "-job", "a", "-bunit", "T", "-bamount", 3, "-slots", 2)

    def form(name, *flags):
        return agent.ctl("env", "-job", "a", "-format", name, *flags).stdout

    host = os.uname().nodename
    assert form("rankfile") == f"rank 0={host} slot=1-2\nrank 1={host} slot=2-3\n"
    assert form("hydra") == "export HYDRA_BINDING='user:1+2+5,3+6+7'\n"
    assert form("omp") == "export OMP_PLACES='{1,5},{2,6},{3,7}'\n"
    assert form("omp", "-slot", 0) == "export OMP_PLACES='{1,5},{2}'\n"


def socket_with_gpu(index):
    sets = (f'cpuset="{1 << index:#x}" complete_cpuset="{1 << index:#x}" '
            f'nodeset="{1 << index:#x}" complete_nodeset="{1 << index:#x}"')
    return f"""<object type="Package" os_index="{index}" {sets}>
        <object type="NUMANode" os_index="{index}" {sets} local_memory="1073741824"/>
        <object type="Core" {sets}><object type="PU" os_index="{index}" {sets}/></object>
        <object type="PCIDev" pci_busid="0000:{9 - index:02}:00.0"
                pci_type="0302 [10de:20b0] [10de:134f] a1"/></object>"""


def test_each_slot_is_told_its_nearest_devices(sandbox):
    sets = " ".join(f'{kind}{name}set="0x3"' for kind in ("", "complete_", "allowed_")
                    for name in ("cpu", "node"))
    host = sandbox.directory / "gpus.xml"
    host.write_text(f"""<?xml version="1.0" encoding="UTF-8"?>\n<topology version="2.0">
        <object type="Machine" {sets}>{socket_with_gpu(0)}{socket_with_gpu(1)}</object>
        </topology>""")
    agent = sandbox.agent(topology=host)
    agent.ctl("acquire", "-job", "a", "-slots", 2)
    slots = [agent.json("env", "-job", "a", "-slot", slot) for slot in (0, 1)]
    assert [(slot["BINDD_GPUS"], slot["BINDD_DEVICES"]) for slot in slots] == [
        ("gpu:1", "0000:09:00.0"), ("gpu:0", "0000:08:00.0")]
    listing = agent.ctl("topology").stdout
    assert "0000:08:00.0" in listing and "gpu:0" in listing
