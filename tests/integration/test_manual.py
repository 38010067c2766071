"""The manual pages are free of warnings, and their examples do what they show.

In an .EX block, a line that begins with "$ " is run, and what follows it is its output, in which
"..." stands for anything. A page's examples share a directory and an agent for a described host.
The comment `.\\" agent: TOPOLOGY` starts a fresh agent.
"""

import re
import shutil

import pytest

from support.harness import ROOT, require, verbs
from support.manual import example_blocks, plain

PAGES = sorted((ROOT / "man").glob("*.[1-8]"))
GUIDES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), ROOT / "tests/guest/README.md"]
DEFAULT_HOST = "NSXCCCCXCCCC"


def examples(section):
    """Each command, with the output that is shown for it."""
    for block in example_blocks(section):
        for example in re.split(r"^\$ ", block, flags=re.M)[1:]:
            yield re.fullmatch(r"((?:.*[\\|]\n)*.*)\n((?s:.*))", example).groups()


def tidy(text):
    return "\n".join(line.rstrip() for line in text.strip("\n").splitlines())


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_is_free_of_warnings(sandbox, page):
    require(shutil.which("mandoc") and shutil.which("man"), "needs mandoc and man")
    assert sandbox.run(["mandoc", "-Tlint", "-Wwarning", page]).stdout == ""
    formatted = sandbox.run(["man", "--warnings", "-l", page],
                            env={"MANWIDTH": 80, "LC_ALL": "C.UTF-8"})
    assert formatted.stderr == ""


@pytest.mark.parametrize("page", [page for page in PAGES if any(examples(page.read_text()))],
                         ids=lambda page: page.name)
def test_examples_do_what_they_show(sandbox, page):
    parts = [DEFAULT_HOST, *re.split(r'^\.\\" agent: (.*)$', page.read_text(), flags=re.M)]
    for host, section in zip(parts[0::2], parts[1::2]):
        agent = sandbox.agent(topology=host)
        for command, shown in examples(section):
            script = ["bash", "-c", f"exec 2>&1\n{command}"]
            printed = tidy(sandbox.run(script, env=agent.variables, expect=None).stdout)
            pattern = ".*".join(map(re.escape, tidy(shown).split("...")))
            assert re.fullmatch(pattern, printed, re.S), f"$ {command}\n{printed}"


def test_the_manual_names_every_verb_and_flag(sandbox):
    page = plain((ROOT / "man" / "bindctl.1").read_text())
    for verb in verbs(sandbox):
        assert f"\n.SS {verb}\n" in page
        for flag in re.findall(r"^  (-\w+)", sandbox.ctl(verb, "-help").stdout, re.M):
            assert re.search(rf"{flag}\b", page), f"{verb} {flag}"


def links(guide):
    """The file and the heading that each of a guide's relative links names."""
    for target in re.findall(r"\]\((?!https?:)(.*?)\)", guide.read_text()):
        path, _, heading = target.partition("#")
        yield (guide.parent / path).resolve() if path else guide, heading


def anchors(guide):
    headings = re.findall(r"^#+ (.*)", guide.read_text(), re.M)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_every_link_leads_somewhere():
    for guide in GUIDES:
        for path, heading in links(guide):
            assert path.exists(), f"{guide} links to {path}"
            assert not heading or heading in anchors(path), f"{guide} links to {path}#{heading}"


def test_the_index_lists_every_guide():
    index = ROOT / "docs/README.md"
    assert set(ROOT.glob("docs/*.md")) - {path for path, _ in links(index)} == {index}


def test_every_cited_page_exists_and_is_installed():
    installed = re.findall(r"'(.+)'", (ROOT / "man/meson.build").read_text())
    assert sorted(installed) == [page.name for page in PAGES]
    for source in GUIDES + PAGES:
        cited = re.findall(r"([\w.-]*bind[cd][\w.-]*) ?\((\d)\)", plain(source.read_text()))
        for name, section in cited:
            assert f"{name}.{section}" in installed, source


def test_the_files_that_the_architecture_names_exist():
    for path in re.findall(r"`(\w+/[\w/.]*)`", (ROOT / "docs/architecture.md").read_text()):
        assert (ROOT / path).exists() or (ROOT / "agent" / path).exists(), path
