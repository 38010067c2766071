"""The submission verifier and lost races. tests/system/gridengine has them under a real master."""

import contextlib

import pytest

from support.adapters import write_script
from support.harness import finish, read_line
from support.shepherd import Shepherd

HOST = "NSXCCCCXCCCC"
STARTED = ["SEND ENV", "STARTED"]
QHOST = """<qhost><host name='global'/>
<host name='node1.example.org'>
  <resourcevalue name='bindd_idle' dominance='hl'>{idle}</resourcevalue>
  <queue name='all.q'/><queue name='other.q'/></host></qhost>"""


@pytest.fixture
def shepherd(sandbox):
    shepherd = Shepherd(sandbox.agent(topology=HOST, config={"adapters": {"max_requeues": 1}}))
    home = shepherd.home
    sensed = sandbox.run([home / "gridengine-sensor"], input="\n").stdout
    (home / "hosts").write_text(QHOST.format(idle=sensed.split(":bindd_idle:")[1].split()[0]))
    write_script(home / "qhost", f"cat {home}/hosts")
    write_script(home / "qselect", "echo all.q@node1.example.org")
    write_script(home / "qconf", 'case $2 in *smp) echo "allocation_rule  \\$pe_slots";; '
                                 'mpi) echo "allocation_rule  \\$fill_up";; esac')
    return shepherd


@contextlib.contextmanager
def verifier(shepherd):
    """Gives a function that sends text, and reads up to the line that Grid Engine waits for."""
    process = shepherd.agent.sandbox.launch([shepherd.home / "gridengine-jsv"],
                                            env={"PATH": f"{shepherd.home}:/usr/bin:/bin"})

    def tell(text):
        print(text, file=process.stdin, flush=True)
        lines = []
        while not lines or not lines[-1].startswith(("STARTED", "RESULT")):
            lines.append(read_line(process))
            assert lines[-1], "the verifier has ended"
        return lines

    yield tell
    print("QUIT", file=process.stdin, flush=True)
    assert (read_line(process), finish(process)) == ("", 0)


def verify(shepherd, *jobs):
    """What one verifier answers to each job, which is a request and its parameters."""
    answers = []
    with verifier(shepherd) as tell:
        for request, parameters in jobs:
            assert tell("START") == STARTED
            answers.append(tell("".join(f"PARAM {k} {v}\n" for k, v in parameters.items())
                                + f"ENV ADD BINDD_REQUEST {request}\n" * bool(request) + "BEGIN"))
    return answers


def corrected(requirement, *parameters):
    return [f"ENV ADD BINDD_REQUIREMENT {requirement}", *(f"PARAM {p}" for p in parameters),
            "RESULT STATE CORRECT"]


def sized(slots):
    return "pe_name bindd", f"pe_min {slots}", f"pe_max {slots}"


def test_the_verifier_sizes_jobs_and_adds_to_their_own_requests(shepherd):
    own = {"q_hard": "all.q@node1"}
    unchanged = ["RESULT STATE ACCEPT"]
    cases = [
        (("bunit=X", {"l_hard": "h_rt=60,bindd_free_x=0"}),
         corrected("bindd_free_x=1", "l_hard h_rt=60,bindd_free_x=1", *sized(4))),
        (("", {}), unchanged),
        (("bamount=3\\r", {}), corrected("none", *sized(3))),
        (("bunit=X", {"global_l_hard": "bindd_free_x=2", "pe_name": "bindd", "pe_min": 8}),
         corrected("bindd_free_x=1", "global_l_hard bindd_free_x=2")),
        (("bunit=X", {"pe_name": "smp", "pe_min": 2}),
         corrected("bindd_free_x=2", "l_hard bindd_free_x=2")),
        (("bunit=X", {"pe_name": "mpi", "pe_min": 9}),
         corrected("bindd_free_x=1", "l_hard bindd_free_x=1")),
        (("bunit=X", {"pe_name": "-smp", "pe_min": 2}),
         corrected("bindd_free_x=1", "l_hard bindd_free_x=1")),
        (("bunit=X", {"ar": 5}), unchanged),
        (("bunit=X", {"binding_strategy": "linear"}), unchanged),
        (("bunit=X", {"bamount": 2, "bunit": "C"}), unchanged),
        (("bamount=3", {"bamount": 0, "bunit": "C"}), corrected("none", *sized(3))),
        (("bunit=X", {"q_hard": "other.q"}), unchanged),
        (("bunit=E", {}), unchanged),  # other.q is not steered, and might run it
        (("bunit=E", own), ["RESULT STATE REJECT bindd: the request needs 1 efficiency core in one"
                            " host, and the most that a host has is 0"]),
    ]
    assert verify(shepherd, *(job for job, _ in cases)) == [answer for _, answer in cases]


def test_a_job_that_narrows_its_hosts_is_sized_for_the_largest_that_it_may_get(shepherd):
    hosts = shepherd.home / "hosts"
    hosts.write_text(hosts.read_text().replace("</qhost>", """<host name='large'>
      <resourcevalue name='bindd_idle'>C=128x1/S=2x64</resourcevalue>
      <queue name='all.q'/></host></qhost>"""))
    write_script(shepherd.home / "qselect", """case $* in
      '-l h=!large' | '-q all.q@@small') echo all.q@node1.example.org;;
      *) echo all.q@node1.example.org all.q@large;; esac""")
    cases = [("bunit=S", {}, 64), ("bunit=S", {"l_hard": "h_rt=60"}, 64),
             ("bunit=S", {"l_hard": "hostname=node1"}, 8), ("bunit=S", {"l_hard": "h=large"}, 64),
             ("bunit=S", {"global_l_hard": "h_rt=60,h=!large"}, 8),
             ("bunit=S", {"l_hard": "qname=all.q"}, 64), ("bunit=S", {"q_hard": "all.q"}, 64),
             ("bunit=S", {"q_hard": "all.q@@small"}, 8), ("bunit=S", {"q_hard": "all.q@@any"}, 64),
             ("bunit=S;bamount=2", {"q_hard": "all.q"}, 128), ("bunit=S;bamount=all", {}, 128)]
    answers = verify(shepherd, *(case[:2] for case in cases))
    assert [answer[-3] for answer in answers] == [f"PARAM pe_min {case[2]}" for case in cases]


def test_a_job_gets_one_result_whatever_its_arguments_say(shepherd):
    texts = ["BEGIN", "QUIT", "START", "BEGIN\nQUIT", "BEGIN\nSTART\nBEGIN\nend"]
    jobs = [("bamount=3", {"CMDARGS": 1, "CMDARG0": f"awk\n{text}"}) for text in texts]
    assert verify(shepherd, *jobs) == [corrected("none", *sized(3))] * len(jobs)


def test_a_job_that_stalls_after_an_arguments_begin_is_not_answered_again(shepherd):
    with verifier(shepherd) as tell:
        assert tell("START") == STARTED
        assert tell("PARAM CMDARG0 awk\nBEGIN") == ["RESULT STATE ACCEPT"]
        rest = "PARAM CMDARG1 a\nQUIT\nSTART\nENV ADD BINDD_REQUEST bunit=X\nBEGIN\n"
        assert tell(rest + "START") == STARTED
        assert tell("ENV ADD BINDD_REQUEST bamount=3\nBEGIN") == corrected("none", *sized(3))


def test_a_malformed_request_is_rejected_in_words_that_are_no_format(shepherd):
    [[answer]] = verify(shepherd, ("bunit=%s%n", {}))
    assert answer.startswith("RESULT STATE REJECT bindd: -bunit: ") and "%" not in answer


@pytest.mark.parametrize("broken", ["bindctl", "qhost"])
def test_a_fault_lets_the_job_through_unchanged(shepherd, broken):
    write_script(shepherd.home / broken, "echo nonsense; exit 1")
    [[logged, result]] = verify(shepherd, ("bunit=X", {}))
    assert logged.startswith("LOG WARNING bindd: ") and result == "RESULT STATE ACCEPT"


def test_a_lost_race_does_not_count_and_the_winners_cpus_are_recorded(shepherd):
    write_script(shepherd.home / "qalter", f'echo "$*" >>{shepherd.home}/altered')
    shepherd.write_spool({"BINDD_REQUEST": "bunit=X", "BINDD_REQUIREMENT": "bindd_free_x=1"},
                         pe="bindd", host_slots=4)
    shepherd.agent.ctl("acquire", "-job", "other", "-cpus", "0,4")
    assert [finish(shepherd.launch()) for _ in range(3)] == [99] * 3
    shepherd.agent.ctl("release", "-job", "other")
    assert read_line(shepherd.launch())
    assert shepherd.agent.jobs()["7.1"]["slots"] == ["0-3"]
    assert (shepherd.home / "altered").read_text().endswith(";bunit=X NSxccccXCCCC CPUs 0-3 7\n")


def test_a_refusal_that_the_requirement_could_not_foresee_counts(shepherd):
    shepherd.write_spool({"BINDD_REQUEST": "bunit=X;allowed=0-3",
                          "BINDD_REQUIREMENT": "bindd_free_x=1"}, pe="bindd", host_slots=4)
    shepherd.agent.ctl("acquire", "-job", "other", "-cpus", "0")
    assert [finish(shepherd.launch()) for _ in range(2)] == [99, 100]
