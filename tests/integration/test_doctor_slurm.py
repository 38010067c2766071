"""`bindctl doctor` reads a site's Slurm as Slurm does, and its changes take nothing away."""

import os
import re
import shutil
import subprocess

import pytest

from support.doctor import HOST, assert_fault, assert_sound, doctor, write_files
from support.harness import BUILD, ROOT, require

# It knows its release, and answers `show WHAT` if there is a file show-WHAT beside it.
SCONTROL = """#!/bin/sh
[ "$1" = -V ] && exec cat "${0%/*}/version"
while [ "$1" != show ]; do shift; done
exec cat "${0%/*}/show-$2"
"""
SOUND = "ProctrackType=proctrack/cgroup\nTaskPlugin=task/cgroup\nPrologFlags=Contain\n"
AGENT_CHOOSES = {"cgroup": "ConstrainCores=no\n"}
SCRIPTS = {"extra": "Include scripts.conf\n", "plugged": False}
SHARED_SET = "PartitionName=p Nodes=x OverSubscribe=YES"


@pytest.fixture(name="plugin", scope="module")
def plugin_for_24_11(tmp_path_factory):
    require(shutil.which("cc"), "needs a compiler")
    path = tmp_path_factory.mktemp("plugin") / "spank_bindd.so"
    subprocess.run(["cc", "-shared", "-s", "-x", "c", "-o", path, "-"], check=True,
                   input=b"const unsigned plugin_version = 24 << 16 | 11 << 8 | 5;")
    return path


@pytest.fixture(autouse=True)
def slurm_programs(sandbox, plugin):
    write_files(sandbox.directory / "slurm", {
        "bin/scontrol": SCONTROL, "bin/version": "slurm-wlm 24.11.1\n",
        "bin/slurmd": "#!/bin/sh\nexit 1\n", "bin/systemctl": "#!/bin/sh\n"})
    shutil.copy(plugin, sandbox.directory / "slurm")
    sandbox.environment["PATH"] = f"{sandbox.directory}/slurm/bin:{sandbox.environment['PATH']}"


def slurm(sandbox, extra="", cgroup="ConstrainCores=yes\n", plugged=True, files=None):
    """The flags for a sound site, with `extra` lines in slurm.conf, and other `files`."""
    line = (ROOT / "plugins/slurm/examples/plugstack.conf").read_text()
    write_files(sandbox.directory / "slurm", {
        "slurm.conf": "ClusterName=c # a comment\r\nInclude site.conf\n"
                      "NodeName=DEFAULT ThreadsPerCore=2\n"
                      "NodeName=gpu[1-7],node[01-06] CPUs=64\n"
                      "nodename=login,node[07-09,12] Sockets = 1 \\\n  CoresPerSocket=4\n" + extra,
        "site.conf": SOUND,
        "scripts.conf": "Prolog=/x/slurm-prolog\nTaskProlog=/x/slurm-task-prolog\n"
                        "Epilog=/x/slurm-epilog\n",
        "cgroup.conf": cgroup,
        "plugstack.conf": "include plugstack.conf.d/*.conf\n",
        "plugstack.conf.d/bindd.conf": line if plugged else None,
    } | (files or {}))
    return ("-slurm_conf", "slurm/slurm.conf")


def follow(sandbox, results):
    """Makes every change that the doctor proposed, and gives them."""
    changes = [change for result in results for change in result.get("changes", [])]
    for change in changes:
        path = sandbox.directory / change["file"]
        text = path.read_bytes().decode() if path.exists() else ""
        if "old" in change:
            assert f"\n{change['old']}\n" in f"\n{text}\n"
            text = f"\n{text}".replace(f"\n{change['old']}", f"\n{change['new']}", 1)[1:]
        else:
            text += change["new"] + "\n"
        path.write_bytes(text.encode())
    return changes


def statuses(results):
    return [result["status"] for result in results]


@pytest.mark.parametrize("site, words", [
    ({}, "Slurm chooses CPUs, through the plugin"),
    ({"extra": "TaskPlugin=task/affinity,task/cgroup\nPreemptMode=GANG"}, "Slurm chooses"),
    (AGENT_CHOOSES | {"extra": "TaskPlugin=affinity"}, "Slurm chooses"),
    ({"cgroup": 'constraincores = "UP" # an old spelling\r\n'}, "Slurm chooses"),
    ({"cgroup": "#ConstrainCores=yes\n"}, "the agent chooses"),
    ({"cgroup": None}, "the agent chooses"),
    (AGENT_CHOOSES, "the agent chooses CPUs, through the plugin"),
    (AGENT_CHOOSES | SCRIPTS, "the agent chooses CPUs, through the prolog scripts"),
    (AGENT_CHOOSES | SCRIPTS | {"extra": "Include scripts.conf\nProlog=/a\nEpilog=/b"}, "scripts"),
    (AGENT_CHOOSES | {"extra": "PartitionName=p Nodes=gpu[1-7] OverSubscribe=YES"}, "the agent"),
    (AGENT_CHOOSES | {"extra": "PartitionName=p Nodes=ALL OverSubscribe=FORCE:1"}, "the agent"),
    (AGENT_CHOOSES | {"extra": "NodeSet=x Nodes=gpu[1-7]\n" + SHARED_SET}, "the agent"),
    (AGENT_CHOOSES | {"extra": "NodeSet=x Feature=big\n" + SHARED_SET}, "the agent"),
    ({"extra": "PrologFlags=x11"}, "plugin"),
    ({"extra": "PrologFlags=RunInJob\nSlurmdParameters=contain_spank"}, "plugin"),
    ({"extra": "PrologFlags=Alloc,\\ # and\nContain"}, "plugin"),
    ({"extra": 'NodeName=x Reason="a \\# ProctrackType=pgid" Weight=1'}, "plugin"),
    ({"extra": "PrologFlags=Alloc\nINCLUDE %c.conf", "files": {"c.conf": SOUND}}, "plugin"),
    ({"extra": "Include d/a", "files": {"d/a": "include b", "d/b": "TaskPlugin=none"}}, "agent"),
    ({"extra": "PluginDir=/x:@plugindir@", "plugged": False,
      "files": {"plugstack.conf": "optional spank_bindd.so a=b # ours"}}, "plugin"),
])
def test_a_sound_slurm(sandbox, site, words):
    results = doctor(sandbox.agent(topology=HOST), "socket slurm count", *slurm(sandbox, **site))
    assert_sound(results)
    assert words in results[1]["detail"]


@pytest.mark.parametrize("site, words", [
    ({"plugged": False}, "does not call the agent"),
    ({"files": {"plugstack.conf": "required /x/spank_bindd.so"}}, "does not exist"),
    ({"files": {"spank_bindd.so": "\x7fELF cut short"}}, "is not a Slurm plugin"),
    ({"files": {"bin/version": "slurm 25.05.0"}}, "is for Slurm 24.11 and this host has 25.05"),
    ({"extra": "ProctrackType=proctrack/linuxproc"}, "proctrack/cgroup"),
    ({"extra": "PrologFlags=Alloc"}, "add Contain"),
    ({"extra": "PrologFlags=NoHold,Serial"}, "rules out NoHold"),
    (AGENT_CHOOSES | {"extra": "PreemptMode=suspend,gang"}, "counts on sharing"),
    (AGENT_CHOOSES | {"extra": "PartitionName=p OverSubscribe=FORCE:2"}, "counts on sharing"),
    (AGENT_CHOOSES | {"extra": "PartitionName=DEFAULT Shared=YES\nPartitionName=p Nodes=node07"},
     "counts on sharing"),
    (AGENT_CHOOSES | {"extra": "NodeSet=x Nodes=node[05-07]\n" + SHARED_SET}, "counts on sharing"),
    (AGENT_CHOOSES | {"extra": "NodeSet=x Feature=big\n" + SHARED_SET,
                      "files": {"site.conf": SOUND + "NodeName=DEFAULT Features=old,big\n"}},
     "counts on sharing"),
    (AGENT_CHOOSES | {"extra": "Include scripts.conf"}, "both the plugin and"),
    (AGENT_CHOOSES | SCRIPTS | {"extra": "Prolog=/x/slurm-prolog"}, "nothing binds or releases"),
    (AGENT_CHOOSES | SCRIPTS | {"extra": "Include scripts.conf\nTaskProlog=/own"},
     "slurm-task-prolog from /own"),
    (SCRIPTS, "set ConstrainCores=no"),
])
def test_a_fault_in_slurm(sandbox, site, words):
    assert_fault(doctor(sandbox, "slurm", *slurm(sandbox, **site)), "slurm", words)


@pytest.mark.parametrize("site, words", [
    ({"extra": "Include slurm.conf"}, "circle"),
    ({"extra": "Include absent.conf"}, "absent.conf: No such file"),
    ({"extra": "Include *.conf"}, "*.conf: No such file"),
    ({"extra": "\nPrologFlags Contain"}, "slurm.conf:8: 'PrologFlags Contain' is not Key=value"),
    ({"extra": "NodeName=n[1-"}, "slurm.conf:7: 'n[1-'"),
    ({"extra": "NodeName=n[1-9999][1-9999]"}, "too many names"),
    ({"extra": "NodeName=node07 CPUs=many"}, "CPUs: 'many'"),
    ({"extra": "NodeName=node07 CPUs=8 CpuSpecList=8"}, "Slurm ignores CpuSpecList=8"),
    ({"files": {"slurm.conf": "\ufeff# saved on Windows\n" + SOUND}}, "byte-order mark"),
    ({"files": {"slurm.conf": "# an old Mac\r" + SOUND.replace("\n", "\r")}}, "CR alone"),
    ({"extra": "NodeName=node07\u00a0CPUs=8"}, "slurm.conf:7: Slurm cannot read a no-break space"),
    ({"extra": 'NodeName="node07 CPUs=8"'}, "is not a list of names"),
    ({"files": {"slurm.conf": ""}}, "sets nothing"),
    ({"cgroup": "ConstrainCores yes"}, "cgroup.conf:1:"),
    ({"cgroup": None, "files": {"cgroup.conf/file": ""}}, "cgroup.conf: Is a directory"),
    ({"files": {"plugstack.conf": "include plugstack.conf"}}, "circle"),
])
def test_what_cannot_be_read_is_a_fault(sandbox, site, words):
    assert_fault(doctor(sandbox, "slurm", *slurm(sandbox, **site)), "slurm", words)


def test_a_release_that_nothing_tells_is_not_ok(sandbox):
    results = doctor(sandbox, "slurm", *slurm(sandbox, files={"bin/version": ""}))
    assert statuses(results) == ["skipped"]


def test_the_real_plugin_is_for_the_release_of_its_headers(sandbox):
    built = BUILD / "plugins/slurm/spank_bindd.so"
    require(built.exists(), "needs the Slurm plugin")
    shutil.copy(built, sandbox.directory / "slurm")
    results = doctor(sandbox, "slurm", *slurm(sandbox, files={"bin/version": "slurm 17.02.1"}))
    assert re.match(r"the plugin is for Slurm 2\d\.(02|05|08|11) and", results[0]["detail"])


def test_before_24_05_only_the_last_prolog_runs(sandbox):
    flags = slurm(sandbox, **AGENT_CHOOSES | SCRIPTS | {
        "extra": "Include scripts.conf\nProlog=/own", "files": {"bin/version": "slurm 23.11.4"}})
    assert_fault(doctor(sandbox, "slurm", *flags), "slurm", "does not call the agent")


def test_a_script_of_the_site_may_call_ours_or_only_share_its_name(sandbox):
    site = AGENT_CHOOSES | {"extra": "Prolog=@plugindir@/prolog.d/*"}
    flags = slurm(sandbox, **site, files={"prolog.d/slurm-prolog": "logger started\n"})
    assert_sound(doctor(sandbox, "slurm", *flags))
    slurm(sandbox, **site, files={"prolog.d/50-cpus": "/usr/libexec/bindd/slurm-prolog\n"})
    assert_fault(doctor(sandbox, "slurm", *flags), "slurm", "both the plugin and")


def test_the_shipped_scripts_are_known(sandbox):
    scripts = {"Prolog": "prolog", "TaskProlog": "task-prolog", "Epilog": "epilog"}
    lines = "".join(f"{key}={BUILD}/plugins/slurm/slurm-{name}\n" for key, name in scripts.items())
    assert_sound(doctor(sandbox, "slurm", *slurm(sandbox, lines, plugged=False, **AGENT_CHOOSES)))


SITE = """SelectTypeParameters=CR_Core_Memory
TaskPlugin=task/affinity,task/cgroup\r
HealthCheckProgram=/usr/sbin/nhc
proctracktype = proctrack/linuxproc  # since 2019\r
PrologFlags=Alloc,\\
DeferBatch # for the licence check
"""


def test_the_changes_keep_all_that_the_site_wrote(sandbox):
    flags = slurm(sandbox, plugged=False, files={"site.conf": SITE})
    text = sandbox.ctl("doctor", "-host", "node07", *flags, expect=1).stdout
    assert re.search(r"slurm/site.conf, line 4:\n +- proctracktype = proctrack/linuxproc  # since"
                     r" 2019\n +\+ proctracktype = proctrack/cgroup  # since 2019\n", text)

    changes = follow(sandbox, doctor(sandbox, "slurm", *flags))
    assert [change.get("line") for change in changes] == [None, 5, 4]
    assert (sandbox.directory / "slurm/site.conf").read_bytes().decode() == (
        SITE.replace("linuxproc", "cgroup").replace("\\\nDeferBatch", "DeferBatch,Contain"))
    assert re.fullmatch(r"include plugstack.conf.d/\*.conf\nrequired /\S+/bindd/spank_bindd.so\n",
                        (sandbox.directory / "slurm/plugstack.conf").read_text())
    assert_sound(doctor(sandbox, "slurm", *slurm(sandbox, files={"site.conf": None})))


def test_an_epilog_is_added_beside_the_sites_own(sandbox):
    flags = slurm(sandbox, **AGENT_CHOOSES | SCRIPTS | {
        "extra": "Prolog=/x/slurm-prolog\nEpilog=/own\n"})
    changes = follow(sandbox, doctor(sandbox, "slurm", *flags))
    assert [(change["new"].split("=")[0], "old" in change) for change in changes] == [
        ("TaskProlog", False), ("Epilog", False)]
    assert_sound(doctor(sandbox, "slurm", *flags))


RUNNING = {
    "bin/show-config": "Configuration data as of 2026-01-31T08:00:00\n"
                       "PlugStackConfig         = (null)\n"
                       "ProctrackType           = proctrack/cgroup\n"
                       "Prolog[0]               = /own\n"
                       "PrologFlags             = Alloc\n"
                       "TaskPlugin              = cgroup,affinity\n\n"
                       "Cgroup Support Configuration:\nConstrainCores          = yes\n",
    "bin/show-node": "NodeName=node07 Arch=x86_64 CoresPerSocket=4  CPUAlloc=0 CPUEfctv=6 CPUTot=8 "
                     "Gres=(null) OS=Linux 6.12 #1 SMP  Sockets=1 Boards=1 CoreSpecCount=1 "
                     "CPUSpecList=2-3 State=IDLE ThreadsPerCore=2\n",
    "bin/show-partition": "PartitionName=all Nodes=node[01-09] OverSubscribe=NO\n",
}


def test_what_scontrol_says_counts_until_slurm_is_restarted(sandbox):
    agent = sandbox.agent(topology=HOST, config={"reserved_cpus": "2"})
    results = doctor(agent, "socket slurm count", *slurm(sandbox, files=RUNNING))
    assert_fault(results, "slurm", "slurm.conf is right already: restart")
    assert results[-1]["detail"] == "the scheduler and the agent both count 3 cores"


def test_a_host_without_files_asks_scontrol_and_says_what_is_unchecked(sandbox):
    require(not any(map(os.path.exists, ("/etc/slurm/slurm.conf", "/run/slurm/conf"))),
            "needs a host without Slurm")
    assert statuses(doctor(sandbox, "slurm")) == ["skipped"]
    slurm(sandbox, files=RUNNING)
    unchecked, fault = doctor(sandbox, "slurm")
    assert unchecked["status"] == "skipped" and "plugstack.conf" in unchecked["detail"]
    assert fault["fix"].startswith("on the controller")
    assert fault["changes"] == [{"file": "slurm.conf", "new": "PrologFlags=Alloc,Contain"}]


@pytest.mark.parametrize("node, config, words", [
    ("CPUs=16", {}, "Slurm counts 8 cores and the agent has 4: jobs are sent that cannot fit"),
    ("CPUs=8 CoreSpecCount=1", {}, "Slurm counts 3 cores and the agent has 4: some CPUs stay idle"),
    ("CPUs=8", {"reserved_cpus": "0-1"}, "the agent has 3 (it withholds CPUs 0-1)"),
    ("CPUs=8 ThreadsPerCore=1", {}, 'set scheduler_cpu to "thread"'),
    ("CPUs=8 CpuSpecList=0-1", {"reserved_cpus": "0-1"}, None),
    ("CPUs=4 CoresPerSocket=4", {}, None),
    ("CPUs=8", {"scheduler_cpu": "thread"}, None),
])
def test_slurms_count_against_the_agents(sandbox, node, config, words):
    agent = sandbox.agent(topology=HOST, config=config)
    flags = slurm(sandbox, f"NodeName=n NodeHostname=node07 {node}")
    results = doctor(agent, "config socket slurm count", *flags)
    if words:
        assert_fault(results, "count", words)
    else:
        assert_sound(results)


# The kernel numbers the first thread of every core, and then the second.
INTERLEAVED = "synthetic:package:2 core:2 pu:2(indexes=0,4,1,5,2,6,3,7)"
SHAPE = "NodeName=n NodeHostname=node07 Sockets=2 CoresPerSocket=2"


@pytest.mark.parametrize("node, reserved, right", [
    ("CpuSpecList=0,2", "0-1", None),
    ("CpuSpecList=7", "3", None),
    ("CPUs=4 CpuSpecList=1", "5", None),
    ("CoreSpecCount=2", "1,3", None),
    ("CoreSpecCount=2\nSchedulerParameters=spec_cores_first", "0,2", None),
    ("CpuSpecList=0,4", "0,4", "CpuSpecList=0-1"),
    ("CpuSpecList=1 # for the system", "1", "CpuSpecList=2-3 # for the system"),
    ("CPUs=4 CpuSpecList=0", "3", "CPUs=4 CpuSpecList=3"),
    ("CoreSpecCount=1", "0", "CpuSpecList=0-1"),
    ("RealMemory=900", "0", "RealMemory=900 CpuSpecList=0-1"),
])
def test_slurm_must_withhold_the_same_cores_as_the_agent(sandbox, node, reserved, right):
    agent = sandbox.agent(topology=INTERLEAVED, config={"reserved_cpus": reserved})
    flags = slurm(sandbox, f"{SHAPE} {node}\n")
    if right:
        results = doctor(agent, "socket slurm count", *flags)
        assert_fault(results, "count", "CpuSpecList")
        assert follow(sandbox, results)[-1]["new"].split() == f"{SHAPE} {right}".split()
    assert_sound(doctor(agent, "socket slurm count", *flags))


def test_efficiency_cores_that_slurm_ignores_are_a_warning(sandbox):
    flags = slurm(sandbox, "SlurmdParameters=contain_spank\n")
    agent = sandbox.agent(topology=HOST + "EE")
    results = doctor(agent, "socket slurm count", *flags)
    assert statuses(results) == ["ok", "ok", "warning", "ok"]
    assert "CPUs 8-9" in results[2]["detail"]
    assert follow(sandbox, results)[0]["new"] == "SlurmdParameters=contain_spank,allow_ecores"
    assert_fault(doctor(agent, "socket slurm count", *flags), "count", "the agent has 6")


def test_cpuspeclist_counts_no_core_that_slurm_ignores(sandbox):
    agent = sandbox.agent(topology="SEE" + HOST[1:], config={"reserved_cpus": "2-3"})
    flags = slurm(sandbox, "NodeName=node07 CPUs=8 CpuSpecList=2-3\n")
    assert_fault(doctor(agent, "socket slurm count", *flags), "count", "CpuSpecList=0-1")


def test_counting_threads_is_a_warning_where_the_agent_chooses(sandbox):
    flags = slurm(sandbox, "SelectTypeParameters=CR_CPU_Memory,CR_LLN", **AGENT_CHOOSES)
    results = doctor(sandbox, "slurm", *flags)
    assert statuses(results) == ["ok", "warning"]
    assert follow(sandbox, results)[0]["new"] == "SelectTypeParameters=CR_LLN,CR_Core_Memory"


def two_cards():
    """hwloc's XML for a core and a GPU in each of two sockets. The first GPU is card1."""
    def sets(mask):
        return " ".join(f'{name}="{mask:#x}"'
                        for name in ("cpuset", "complete_cpuset", "nodeset", "complete_nodeset"))
    sockets = "".join(
        f'<object type="Package" os_index="{n}" {sets(1 << n)}>\n'
        f'<object type="NUMANode" os_index="{n}" {sets(1 << n)}/>\n'
        f'<object type="Core" os_index="{n}" {sets(1 << n)}>'
        f'<object type="PU" os_index="{n}" {sets(1 << n)}/></object>\n'
        f'<object type="PCIDev" pci_busid="0000:{n + 1}0:00.0" '
        'pci_type="0380 [1002:740f] [0000:0000] 00">'
        f'<object type="OSDev" name="card{1 - n}" osdev_type="1"/></object></object>\n'
        for n in range(2))
    return ('<?xml version="1.0" encoding="UTF-8"?>\n<topology version="2.0">\n'
            f'<object type="Machine" os_index="0" {sets(3)}>\n{sockets}</object></topology>\n')


def check_gpus(sandbox, gres, count):
    write_files(sandbox.directory, {"host.xml": two_cards()})
    flags = slurm(sandbox, f"NodeName=node07 Sockets=2 ThreadsPerCore=1 Gres=nic:1,gpu:a:{count}",
                  files={"gres.conf": gres})
    return doctor(sandbox.agent(topology="host.xml"), "socket slurm", *flags)[1:]


@pytest.mark.parametrize("gres, count, expected", [
    ("Name=gpu File=/dev/dri/card1\nName=gpu File=/dev/dri/card0", 2, ["ok"]),
    ("Name=gpu File=/a Cores=0\nName=gpu File=/b Cores=1\nNodeName=gpu1 Name=gpu File=/c", 2,
     ["ok"]),
    ("AutoDetect=rsmi", 2, ["ok"]),
    ("NodeName=node07 AutoDetect=off Name=gpu File=/dev/dri/card[0-1]\nAutoDetect=rsmi", 2,
     ["fault"]),
    ("Name=gpu File=/b Cores=1\nName=gpu File=/a Cores=0", 2, ["fault"]),
    ("Name=gpu File=/dev/unknown[0-1]", 2, ["skipped"]),
    (None, 2, ["fault"]),
    ("AutoDetect=rsmi", 6, ["ok", "warning"]),
    ("Name=gpu MultipleFiles=/a,/a1\nName=gpu MultipleFiles=/a,/a2", 2, ["ok", "warning"]),
])
def test_gres_conf_against_the_agents_cards(sandbox, gres, count, expected):
    assert statuses(check_gpus(sandbox, gres, count)) == expected


def test_gpus_are_put_in_pci_order_with_all_their_keys(sandbox):
    results = check_gpus(sandbox, "Name=gpu Type=a File=/dev/dri/card[0-1]\nName=nic\n", 2)
    assert_fault(results, "slurm", "Slurm's GPU 0 is /dev/dri/card0 at 0000:20:00.0")
    follow(sandbox, results)
    mended = (sandbox.directory / "slurm/gres.conf").read_text()
    assert mended == ("Name=gpu Type=a File=/dev/dri/card1\nName=gpu Type=a File=/dev/dri/card0\n"
                      "Name=nic\n")
    assert_sound(check_gpus(sandbox, mended, 2))


SELECTS = "PluginDir=/opt/lib/bindd:/opt/lib/slurm\nJobSubmitPlugins=lua,bindd\n"


def controller(sandbox, extra, answer="bindd-doctor selects=yes"):
    """What the doctor says where sbatch gives this answer. tests/cluster has the real one."""
    sbatch = f"#!/bin/sh\necho 'sbatch: error: {answer}' >&2; exit 1\n"
    return doctor(sandbox, "slurm", *slurm(sandbox, extra, files={"bin/sbatch": sbatch}))


@pytest.mark.parametrize("extra, words, mended", [
    ("PluginDir=/opt/lib/slurm:/opt/lib/bindd\nJobSubmitPlugins=bindd\n", "first in PluginDir",
     "PluginDir=/opt/lib/bindd:/opt/lib/slurm"),
    ("PluginDir=/opt/lib/bindd/:/opt/lib/slurm\nJobSubmitPlugins=lua\n", "nothing sizes",
     "JobSubmitPlugins=lua,bindd")])
def test_a_controller_with_one_of_the_two_plugins_gets_the_other(sandbox, extra, words, mended):
    results = controller(sandbox, extra)
    assert_fault(results, "slurm", words)
    assert [change["new"] for change in follow(sandbox, results)] == [mended]
    assert_sound(doctor(sandbox, "slurm", "-slurm_conf", "slurm/slurm.conf"))


def test_the_select_plugin_must_be_loaded_in_front_of_cons_tres(sandbox):
    assert_fault(controller(sandbox, SELECTS, "bindd-doctor selects=no"), "slurm", "not loaded")
    assert_fault(controller(sandbox, SELECTS + "SelectType=select/linear\n"), "slurm", "cons_tres")


def test_a_controller_that_does_not_answer_is_not_called_sound(sandbox):
    results = controller(sandbox, SELECTS, "name an account")
    assert any(result["status"] == "warning" and "name an account" in result["detail"]
               for result in results)
