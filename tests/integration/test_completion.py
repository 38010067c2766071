"""Bash completion, called as bash calls it."""

import pytest

from support.harness import ROOT

COMPLETE = """
source "$1"
COMP_LINE=$2 COMP_POINT=${#2}
read -ra COMP_WORDS <<<"${2//=/ = }"
[[ $2 == *' ' ]] && COMP_WORDS+=('')
COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
read -r _ _ function _ < <(complete -p bindctl)
"$function"
printf '%s\\n' "${COMPREPLY[@]}"
"""


def complete(sandbox, line, env=None):
    script = ROOT / "agent" / "cli" / "completion.bash"
    answer = sandbox.run(["bash", "-c", COMPLETE, "bash", script, line], env=env)
    assert answer.stderr == ""
    return set(filter(None, answer.stdout.split("\n")))


@pytest.mark.parametrize("line, offers", [
    ("bindctl re", {"release", "resume", "reconcile", "reserve", "resize"}),
    ("bindctl -user -deadline 5 pl", {"place"}),
    ("bindctl help ru", {"run"}),
    ("bindctl -js", {"-json"}),
    ("bindctl run -bst", {"-bstart", "-bstop", "-bstrategy"}),
    ("bindctl release --gr", {"--grant"}),
    ("bindctl release -bu", set()),
    ("bindctl run -bstrategy ", {"pack", "tight", "spread"}),
    ("bindctl run -btype=h", {"host"}),
    ("bindctl run -bamount=2 -bunit EX", {"EX"}),
    ("bindctl env -format ra", {"rankfile"}),
    ("bindctl run -bamount ", set()),
    ("bindctl run -- bindctl-to", {"bindctl-tools"}),
    ("bindctl release -job ", set()),
    ("bindctl status -svg -w", {"-watch"}),
    ("bindctl simulate -compare -json -ho", {"-hosts"}),
])
def test_offers(sandbox, line, offers):
    assert complete(sandbox, line) == offers


def test_job_ids_come_from_the_agent_and_stay_text(sandbox):
    agent = sandbox.agent(topology="SCCCC")
    for job in ("alpha", "a $(touch x)", "beta"):
        agent.ctl("acquire", "-job", job)
    expected = {"alpha", r"a\ \$\(touch\ x\)"}
    assert complete(sandbox, "bindctl release -job a", agent.variables) == expected
    assert complete(sandbox, f"bindctl -socket {agent.socket} run -parent b") == {"beta"}
    assert not (sandbox.directory / "x").exists()
