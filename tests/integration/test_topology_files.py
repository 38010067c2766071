"""Topologies as people save them, and topologies past the limits."""

import json
import re
from xml.dom import minidom

import pytest
from support.gpu_host import write_gpu_host
from support.harness import SHARED


def with_comments(xml):
    return xml.replace("\n", "\n<!-- exported <here> -->\n", 1).replace("><", "><!-- x --><")


SAVED_FORMS = {
    "comments": with_comments,
    "single quotes": lambda xml: xml.replace('"', "'"),
    "indented": lambda xml: minidom.parseString(xml).toprettyxml(newl="\r\n"),
    "one line": lambda xml: xml.replace("\n", ""),
    "end tags": lambda xml: xml.replace("/>", " >\n</object >"),
    "entities": lambda xml: xml.replace("mlx5", "&#109;lx5"),
    "no complete sets": lambda xml: re.sub(r' complete_\w+="\w+"', "", xml),
}


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_xml_means_the_same_however_it_is_saved(sandbox, form):
    path = write_gpu_host(sandbox.directory / "host.xml")
    clean = sandbox.json("topology", "-topology", path)
    path.write_text(SAVED_FORMS[form](path.read_text()))
    without_plugins = {"HWLOC_PLUGINS_PATH": sandbox.directory}
    assert sandbox.json("topology", "-topology", path, env=without_plugins) == clean


def test_special_characters_in_a_name_are_kept(sandbox):
    path = write_gpu_host(sandbox.directory / "host.xml")
    path.write_text(path.read_text().replace('"eth0"', "'&lt;e&amp;\"0>'"))
    devices = sandbox.json("topology", "-topology", path)["devices"]
    assert ['<e&"0>'] in [device["names"] for device in devices]


@pytest.mark.skipif(not SHARED.exists(), reason="needs the reference data")
def test_reference_xml_with_a_comment(sandbox):
    path = SHARED / "inputs/xml-with-comment.xml"
    assert sandbox.json("topology", "-topology", path)["topology"] == "NSCCNSCC"


def machine(inside):
    sets = 'cpuset="0x1" complete_cpuset="0x1" nodeset="0x1" complete_nodeset="0x1"'
    return (f'<topology version="2.0"><object type="Machine" {sets}>'
            f'{inside.replace("SETS", sets)}</object></topology>')


TOO_LARGE = {
    "deep XML": (machine('<object type="Group" SETS>' * 100000 + "</object>" * 100000),
                 "at most 100 levels"),
    "wide XML": (machine('<object type="PU" os_index="0" SETS/>' * 70000), "at most 65536 threads"),
    "deep": ("synthetic:" + "group:1 " * 126 + "pu:1", "at most 100 levels"),
    "many nodes": ("synthetic:pack:2 " + "[numa]" * 10000 + " pu:1", "at most 100 levels"),
    "wide": ("synthetic:core:35000 pu:2", "at most 65536 threads"),
    "wide with signs": ("synthetic:core:+35000\npu:\t2", "at most 65536 threads"),
    "high index": ("synthetic:pu:2(indexes=0,4000000000)", "at most 1048575"),
}


@pytest.mark.parametrize("case", TOO_LARGE)
def test_a_topology_past_a_limit_is_refused(sandbox, case):
    source, limit = TOO_LARGE[case]
    if source.startswith("<"):
        (sandbox.directory / "host.xml").write_text(source)
        source = "host.xml"
    assert limit in sandbox.ctl("topology", "-topology", source, expect=64).stderr
    assert limit in sandbox.ctl("place", "-batch", input=json.dumps({"topology": source})).stdout
    daemon = [sandbox.program("bindd"), "-check_config", "-topology", source]
    assert limit in sandbox.run(daemon, expect=64).stderr
