"""bindctl's flags, help and errors, none of which needs an agent."""

import json
import re
import shutil
import socket

import pytest

from support.harness import BUILD, verbs

CLEAN = "bamount=2,bunit=X\n"


@pytest.mark.parametrize("words", [
    ["check", "-bunit", "X", "-bamount", "2"],
    ["check", "--bunit=X", "--bamount", "2"],
    ["-bunit", "X", "check", "-bamount=2"],
    ["check", "-bunit", " x ", "-bamount", "2\r"],
    ["check", "-bunit", "X", "-bamount", "2", "\r"],
    ["check", "\u2013bunit", "X", "\u2014bamount", "2"],
    ["CHECK", "-BUNIT", "X", "-bamount", "2", "-bunit", "x"],
    ["check", "-binding", "bamount=2,bunit=X"],
    ["check", "-binding", "bunit=x; bamount=2"],
    ["check", "-binding", "bunit=X", "-bamount", "2"],
    ["check", "bunit=X", "bamount=2"],
])
def test_a_request_means_the_same_however_it_is_typed(sandbox, words):
    assert sandbox.ctl(*words).stdout == CLEAN


def test_a_switch_may_have_a_value(sandbox):
    for words in (["-bsoft"], ["-bsoft=true"], ["--bsoft=YES"]):
        assert sandbox.ctl("check", *words).stdout == "bsoft=true\n"
    answer = sandbox.ctl("release", "-job", "a", "-json", "false", expect=69)
    assert answer.stdout == ""


@pytest.mark.parametrize("words, message", [
    ([], "a verb is missing"),
    (["aquire"], "'aquire' is not a verb; the nearest is acquire"),
    (["acquire"], "acquire needs -job ID"),
    (["acquire", "-job"], "-job needs a value"),
    (["acquire", "-job", ""], "-job: an id has 1 to 255 bytes"),
    (["acquire", "-job", "x" * 256], "255"),
    (["acquire", "-job", "a\nb"], "control characters"),
    (["acquire", "-job", b"\xff"], "UTF-8"),
    (["acquire", "-job", "a", "-source", b"\xff"], "-source: '\\xff' is not UTF-8"),
    (["acquire", "-job", "a", "-job", "b"], "-job: given as both 'a' and 'b'"),
    (["acquire", "-job", "a", "stray"], "'stray' is not a flag"),
    (["acquire", "-job", "a", "-bunti", "C"], "the nearest is -bunit"),
    (["acquire", "-job", "a", "-bunit", "-bamount", "2"], "-bunit needs a value"),
    (["acquire", "-job", "a", "-bunit", "Q"], "-bunit: 'Q'"),
    (["acquire", "-job", "a", "-bamount", "-1"], "-bamount: '-1'"),
    (["acquire", "-job", "a", "-bamount", "1.5"], "-bamount: '1.5'"),
    (["acquire", "-job", "a", "-slots", "65537"], "65536"),
    (["acquire", "-job", "a", "-bsort", "Q"], "-bsort: 'Q' is not one of N S X Y C E"),
    (["acquire", "-job", "a", "-bsort", "sockt"], "nor is 'sockt' a list of numa, socket"),
    (["acquire", "-job", "a", "-binding", "bnuit=C"], "bunit"),
    (["acquire", "-job", "a", "-ttl", "soon"], "-ttl: 'soon'"),
    (["acquire", "-job", "a", "-timeout", "5"], "-timeout needs -wait"),
    (["acquire", "-job", "a", "-uid", "no-such-user"], "-uid: there is no user 'no-such-user'"),
    (["acquire", "-job", "a", "-uid", "-2"], "-uid: '-2'"),
    (["acquire", "-job", "a", "-wait=perhaps"], "-wait: 'perhaps' is not true or false"),
    (["acquire", "-job", "a", "-deadline", "0"], "-deadline"),
    (["acquire", "-job", "a", "-flagfile", "/dev/null"], "has no flag '-flagfile'"),
    (["attach", "-job", "a"], "attach needs -pid PID"),
    (["attach", "-job", "a", "-pid", "99999999999"], "-pid: '99999999999'"),
    (["release", "-job", "a", "-bunit", "C"], "release has no flag '-bunit'"),
    (["env", "-job", "a", "-format", "xml"], "shell plain rankfile hydra omp"),
    (["reconcile", "-source", "pbs"], "reconcile needs the live jobs"),
    (["reconcile", "1"], "reconcile needs -source"),
    (["reserve", "-job", "a", "-from", "soon", "-until", "+1h"], "-from: 'soon'"),
    (["run"], "run needs a command"),
    (["run", "-bamount", "--", "true"], "-bamount needs a value"),
    (["config", "adapters.max_requeue"], "the nearest is adapters.max_requeues"),
    (["check", "-\x1b[2J"], "'-\\x1b[2j'"),
])
def test_bad_usage_is_named_as_text_and_as_json(sandbox, words, message):
    as_text = sandbox.ctl(*words, expect=64)
    assert message in as_text.stderr and as_text.stdout == ""
    assert message in sandbox.json(*words, expect=64)["error"]


def test_json_counts_even_after_the_mistake(sandbox):
    answer = sandbox.ctl("run", "-bunti", "C", "-json", "--", "true", expect=64)
    assert "-bunit" in json.loads(answer.stdout)["error"]


def test_every_verb_has_help_with_an_example(sandbox):
    assert {"run", "acquire", "attach", "env", "release", "place", "topology"} <= {*verbs(sandbox)}
    for verb in verbs(sandbox):
        text = sandbox.ctl(verb, "--help").stdout
        assert text.startswith(f"Usage: bindctl {verb}")
        assert re.search(rf"Example:\n(.*\n)*.*bindctl .*{verb}", text)
    assert sandbox.ctl("help", "run").stdout == sandbox.ctl("run", "-h").stdout


def test_version(sandbox):
    version = sandbox.json("--version")["version"]
    assert re.fullmatch(r"\d+\.\d+\.\d+", version)
    assert sandbox.ctl("run", "-version").stdout == f"bindctl {version}\n"


def test_a_missing_agent_is_named_and_not_waited_for(sandbox):
    answer = sandbox.ctl("release", "-job", "a", "-deadline", "1d", expect=69)
    assert "no-agent" in answer.stderr and "-user" in answer.stderr


def test_a_silent_agent_costs_no_more_than_the_deadline(sandbox):
    with socket.socket(socket.AF_UNIX) as silent:
        silent.bind(str(sandbox.directory / "silent"))
        silent.listen()
        answer = sandbox.json("-socket", "silent", "-deadline", "0.1", "release", "-job", "a",
                              expect=69)
    assert "did not answer" in answer["error"]


def test_output_that_cannot_be_written_is_an_error(sandbox):
    answer = sandbox.run(["sh", "-c", "bindctl check -bunit X -json >/dev/full"], expect=64)
    assert "standard output" in answer.stderr


def test_config_reads_the_file_without_an_agent(sandbox):
    file = sandbox.directory / "site.json"
    file.write_bytes(b'\xef\xbb\xbf{\r\n// ours\r\n"adapters": {"timeout": 2.5,},\r\n}')
    assert sandbox.ctl("config", "-config", file, "adapters.timeout").stdout == "2.5\n"
    assert sandbox.json("config", env={"BINDD_CONFIG": file})["adapters"]["max_requeues"] == 3
    assert "enabled=true" in sandbox.ctl("config", "-config", file).stdout.splitlines()
    file.write_text('{"enabld": false}')
    assert "enabled" in sandbox.ctl("config", "-config", file, expect=78).stderr


def test_a_moved_installation_finds_its_helper(sandbox):
    paths = dict(re.findall(r'#define BINDD_(\w+) "(.*)"', (BUILD / "build_config.h").read_text()))

    def install(program, directory):
        moved = sandbox.directory / "moved" / paths[directory].removeprefix(paths["PREFIX"])[1:]
        moved.mkdir(parents=True)
        return shutil.copy(BUILD / program, moved)

    bindctl = install("bindctl", "BINDIR")
    install("bindctl-tools", "LIBEXECDIR")
    answer = sandbox.run([bindctl, "topology", "-json", "-topology", "SCC"])
    assert json.loads(answer.stdout)["cpus"] == [0, 1]
