"""The rules of an evaluation: its statistics, its hidden tests, what it withholds, and its root's decisions."""

import json
from dataclasses import replace

import pytest

from controller.web.page.rendering import render
from policy.config.keys import GateCommand, Policy
from policy.config.policy_file import effective_policy
from policy.engine.decide import advance
from policy.evaluation import secrecy, sources, statistics
from policy.evaluation.hidden_tests import passed_in, required_tests, why_unresolved, with_upstream_tests
from policy.evaluation.scorecard import AttemptResult, scorecard
from policy.model.diff import Blob, FileChange
from policy.model.evaluation import Case, Entrant, Evaluation
from policy.model.evidence import CommandRun, TestOutcome
from policy.model.family import Child
from policy.model.holds import End, Hold, Reason
from policy.model.pipeline_names import EVAL
from policy.model.request import LOCAL, AgentChoice, Cutoff, Request, Subject
from policy.model.workflow import Workflow
from policy.people.checkpoints import check_forkable
from policy.people.controls import Refused, restart
from policy.stages.children import with_summary
from policy.stages.evaluation import decide_score
from sandbox.proxy.destinations import Destination, EgressRules, parse_host_pattern
from sandbox.proxy.withheld import Withheld

POLICY = effective_policy(Policy(commands=(GateCommand(name="tests", run="pytest && npm test"),)), {}, [])
OUTCOMES = {
    "+": TestOutcome.PASSED,
    "-": TestOutcome.FAILED,
    "!": TestOutcome.NOT_LOADED,
    "~": TestOutcome.SKIPPED,
}


@pytest.mark.parametrize(
    ("successes", "trials", "interval"),
    [(81, 263, (0.2553, 0.3662)), (0, 20, (0, 0.1611)), (1, 29, (0.0061, 0.1718)), (20, 20, (0.8389, 1))],
)
def test_the_interval_of_a_share_is_wilsons(successes, trials, interval):
    assert statistics.share_interval(successes, trials) == pytest.approx(interval, abs=1e-4)


@pytest.mark.parametrize(("count", "t"), [(2, 12.706), (3, 4.303), (6, 2.571), (11, 2.228), (31, 2.042)])
def test_the_interval_of_a_mean_is_students(count, t):
    # One value that lies `count` above the others makes the standard error 1.
    assert statistics.mean_interval([100] * (count - 1) + [100 + count]) == pytest.approx(
        (101 - t, 101 + t), abs=1e-3
    )


@pytest.mark.parametrize(
    ("first", "second", "p"), [(0, 0, 1), (3, 3, 1), (5, 0, 0.0625), (0, 6, 0.03125), (9, 1, 22 / 1024)]
)
def test_two_agents_are_compared_on_the_cases_where_they_differ(first, second, p):
    assert statistics.paired_p_value(first, second) == p


def test_several_comparisons_need_more_evidence_each():
    assert statistics.holm([0.04, 0.01, 0.03]) == pytest.approx([0.06, 0.03, 0.06])


def changes(base, files):
    def blob(path, text):
        return (
            None if text is None else Blob(path=path, mode="100644", sha=text, size=1, content=text.encode())
        )

    return [FileChange(blob(path, base.get(path)), blob(path, text)) for path, text in files.items()]


SCRIPT = '{{"main": "{}", "scripts": {{"test": "{}"}}}}'.format
INLINE = "fn f() {{ {} }}\n#[cfg(test)]\nmod tests {{ {} }}".format
BASE = {
    "a.py": "old",
    "tests/test_a.py": "old",
    "package.json": SCRIPT("old", "mocha"),
    "lib.rs": INLINE(1, 1),
}


@pytest.mark.parametrize(
    ("result", "upstream", "laid"),
    [
        ({}, {"a.py": "true", "tests/test_a.py": "true"}, {"tests/test_a.py": "true"}),
        ({"a.py": "own", "tests/test_a.py": None}, {"a.py": "true"}, {"a.py": "own"}),
        (
            {"conftest.py": "own", "tests/data.json": "own", "sitecustomize.py": "own", "pytest.py": "own"},
            {},
            {},
        ),
        ({"pytest.ini": "[pytest]\naddopts = -p own"}, {}, {}),
        ({"package.json": SCRIPT("own", "true")}, {"package.json": SCRIPT("true", "mocha")}, {}),
        ({"package.json": SCRIPT("own", "mocha")}, {}, {"package.json": SCRIPT("own", "mocha")}),
        ({}, {"package.json": SCRIPT("old", "ava")}, {"package.json": SCRIPT("old", "ava")}),
        ({"lib.rs": INLINE(2, 2)}, {"lib.rs": INLINE(3, 3)}, {"lib.rs": INLINE(2, 3)}),
    ],
)
def test_a_result_keeps_its_source_and_gets_upstreams_tests(result, upstream, laid):
    found = with_upstream_tests(POLICY, changes(BASE, result), changes(BASE, upstream))
    assert {each.path: each.new.content.decode().split() for each in found} == {
        path: text.split() for path, text in laid.items()
    }


def rounds(text):
    """Rounds are separated by `|`. Each test has its outcome's sign before its name."""
    reports = [{word[1:]: OUTCOMES[word[0]] for word in each.split()} for each in text.split("|")]
    failing = {TestOutcome.FAILED, TestOutcome.NOT_LOADED}
    return [
        [CommandRun(name="tests", exit_code=int(bool(failing & {*each.values()})), output="", tests=each)]
        for each in reports
    ]


@pytest.mark.parametrize(
    ("before", "after", "fail_to_pass", "pass_to_pass"),
    [
        ("-a +b -c | -a +b -c", "+a +b -c | +a +b -c", "a", "b"),
        ("-a +b | +a +b", "+a +b | +a +b", "", "b"),
        ("-a +b | -a +b", "+a +b | -a -b", "", ""),
        ("!tests/t.py +b", "+tests/t.py::a +b", "tests/t.py::a", "b"),
        ("+b -c", "+a +b -c", "", "b"),
        ("-a", "+a +src/m.py::m.f +crate/doc", "a", ""),
    ],
)
def test_only_steady_tests_are_required(before, after, fail_to_pass, pass_to_pass):
    required = required_tests(POLICY, rounds(before), rounds(after))
    assert required.fail_to_pass == {("tests", each) for each in fail_to_pass.split()}
    assert required.pass_to_pass == {("tests", each) for each in pass_to_pass.split()}


@pytest.mark.parametrize(
    ("run", "is_resolved"), [("+a +b -c", True), ("+a -b", False), ("~a +b", False), ("", False)]
)
def test_each_required_test_must_be_seen_to_pass(run, is_resolved):
    required = required_tests(POLICY, rounds("-a +b"), rounds("+a +b"))
    assert (why_unresolved(required, passed_in(rounds(run)[0])) is None) is is_resolved


@pytest.mark.parametrize(
    ("host", "target", "is_withheld"),
    [
        *(("mirror", each, True) for each in ("/simple/py-thing/", "/p/ab/Py_Thing-2.0-py3-none-any.whl")),
        *(
            ("mirror", each, True)
            for each in ("/@acme%2fpy.thing", "/%2570y-thing", "/x/!py-thing/@v/v2.zip")
        ),
        *(("mirror", each, True) for each in ("/get?name=py-thing", "/7/info/refs?service=git-upload-pack")),
        *(
            ("mirror", each, False)
            for each in ("/simple/py-thing-extras/", "/simple/happy-thing/", "/py-things")
        ),
        ("codeload.forge.example", "/7.zip", True),
    ],
)
def test_the_project_and_its_forge_are_withheld(host, target, is_withheld):
    withheld = Withheld([parse_host_pattern("forge.example")], ["py_thing"])
    assert withheld.covers(Destination(host, 443), target) is is_withheld


def test_no_host_gets_a_tunnel_that_would_hide_requests():
    rules = EgressRules([parse_host_pattern("mirror")], [], False, only_downloads=True)
    assert rules.may_connect(Destination("mirror", 443))
    assert not rules.may_upload(Destination("mirror", 443))


def test_the_projects_names_come_from_its_manifests():
    manifests = {
        "pyproject.toml": b'[tool.x]\r\nname = "no"\r\n[project]\r\nversion = "1"\r\nname = "a"\r\n',
        "web/package.json": b'{"name": "@acme/b", "author": {"name": "no"}}',
        "go.mod": b"module example.com/acme/c/v2\n",
        "pom.xml": b"<parent><artifactId>no</artifactId></parent><artifactId>d</artifactId>",
    }
    assert secrecy.package_names(manifests) == set("abcd")


def test_the_requirement_is_the_issue_that_a_commit_closes():
    assert sources.closed_issues("Fix the sign (#9)\n\nSee #3. Fixes #7", "https://forge.example/a/b") == [7]


@pytest.mark.parametrize("text", ["{", '[{"instance_id": "a"}]', "7"])
def test_a_bad_instance_is_named(text):
    with pytest.raises(ValueError, match="instance 1"):
        sources.parse_instances(text)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('[\n  {"instance_id": "a"}\n  {"instance_id": "b"}\n]', "line 3 column 3"),
        ('{\r\n  "instance_id": "a",\r\n  patch: ""\r\n}', "line 3 column 3"),
        ("\n", "no instance"),
        ("[]", "no instance"),
    ],
)
def test_a_bad_file_of_instances_is_explained(text, cause):
    with pytest.raises(ValueError, match=cause):
        sources.parse_instances(text)


def test_predictions_are_a_list_in_a_json_file():
    written = json.loads(sources.predictions("m", {"a": "diff"}, as_lines=False))
    assert written == [{"instance_id": "a", "model_name_or_path": "m", "model_patch": "diff"}]


def evaluation():
    case = Case(
        id="a",
        key="a",
        title="T",
        text="T",
        cutoff=Cutoff(commit="1"),
        fail_to_pass=1,
        pass_to_pass=0,
        budget_usd=2,
    )
    state = Evaluation(cases=(case, replace(case, id="b", key="b")), entrants=(Entrant(name="x", agents={}),))
    request = Request(title="E", text="E", actor="me", agents={}, pipeline=EVAL)
    subject = Subject(forge=LOCAL, repository="/r", branch="ai/e")
    return advance(Workflow(id="e", created_at=0, request=request, subject=subject, evaluation=state), 0)


def after(root, state, reason):
    return advance(with_summary(root, replace(root.children[-1], state=state, reason=reason)), 0)


def test_an_attempt_that_asks_a_person_is_scored_before_the_next_begins():
    root = after(evaluation(), "waiting", Reason.QUESTIONS)
    assert (root.evaluation.stopped, len(root.children)) == (("e-1",), 1)

    root = after(root, "completed", Reason.UNRESOLVED)
    assert [each.subject.storage_key for each in root.outbox if isinstance(each, Workflow)] == [
        "case:a",
        "case:b",
    ]
    assert (
        after(after(root, "failed", Reason.GATES_FAILED), "completed", Reason.UNRESOLVED).reason
        is Reason.EVALUATED
    )


@pytest.mark.parametrize("reason", [Reason.EVAL_BUDGET, Reason.MODEL_KEY])
def test_what_is_no_fault_of_the_agent_ends_the_evaluation_unscored(reason):
    root = after(evaluation(), "waiting", reason)
    assert (root.reason, root.evaluation.stopped, len(root.children)) == (Reason.EVAL_INTERRUPTED, (), 1)


def test_a_task_that_the_provider_rejects_twice_is_left_out():
    root = after(evaluation(), "waiting", Reason.MODEL_REJECTED)
    assert root.reason is Reason.EVAL_INTERRUPTED

    root = after(restart(root), "waiting", Reason.MODEL_REJECTED)
    child, sent = root.outbox
    rejected = sent.update(child.stopped_by(Hold(Reason.MODEL_REJECTED)))
    assert (root.ended, decide_score(rejected, 0)) == (False, End(Reason.NOT_SCORED, "model_rejected"))


def test_what_interrupts_a_second_candidate_interrupts_its_attempt():
    (attempt,) = evaluation().outbox
    candidate = Child(id="e-1-1", relation="candidate", key="attempt-2", title="T", state="waiting")

    def decision(reason):
        return decide_score(attempt.with_family(children=(replace(candidate, reason=reason),)), 0)

    assert (decision(Reason.MODEL_QUOTA), decision(Reason.GATES_FAILED)) == (Hold(Reason.MODEL_QUOTA), None)


def test_an_attempt_names_its_agent_outside_its_task_and_cannot_be_forked():
    (attempt,) = evaluation().outbox
    assert (attempt.parent.key, attempt.request.title) == ("x", "T")
    with pytest.raises(Refused, match="cannot be forked"):
        check_forkable(attempt)


def test_the_scorecard_compares_what_both_agents_were_scored_on():
    root = evaluation()
    state = replace(
        root.evaluation,
        entrants=tuple(Entrant(name=each, agents={"main": AgentChoice(each)}) for each in ("<x>", "y")),
    )
    outcomes = {"<x>": ["resolved"] * 7, "y": ["not_scored", "claimed_but_wrong", *["stopped"] * 5]}
    attempts = [
        AttemptResult(
            case=case,
            title="",
            agent=agent,
            workflow=f"e-{case}",
            outcome=outcome,
            reason=None,
            why="",
            cost_usd=1,
            minutes=1,
        )
        for agent, each in outcomes.items()
        for case, outcome in zip("abcdefg", each, strict=True)
    ]
    card = scorecard(replace(root, evaluation=state), attempts)
    page = render("scorecard", card=card, evaluation=state, workflow=root.subject, most_usd=2).body.decode()

    assert [(each.cases, each.resolved, each.claimed_but_wrong, each.cost_usd) for each in card.agents] == [
        (7, 7, 0, 7),
        (6, 0, 1, 7),
    ]
    assert "6 cases: 6 resolved only by &lt;x&gt; and 0 only by y. The difference is beyond chance" in page
    assert '<circle cx="50.0%" cy="0.0%"' in page
    assert 'href="/workflows/e-b"' in page
