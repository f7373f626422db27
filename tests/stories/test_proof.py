"""The proof runs no more tests than it needs, and whatever must run before them."""

import pytest

from tests.support.world import open_world

FIX = """
echo 'VALUE = 2' >part.py
cat >tests/test_part.py <<END
import unittest, part

class Part(unittest.TestCase):
    def test_value(self):
        self.assertEqual(part.VALUE, 2)
END
"""
OLD_TEST = (
    "import unittest\n\n\nclass Old(unittest.TestCase):\n    def test_it(self):\n        self.assertTrue(1)\n"
)
UNITTEST = "python3 -m unittest"
ONE_TEST = f"{UNITTEST} discover -p test_part.py -k '*Part.test_value'"
BUILD = "cp script built"


def policy_with(commands):
    return "".join(f'[[commands]]\nname = "{name}"\nrun = "{run}"\n' for name, run in commands.items())


@pytest.mark.parametrize(
    ("commands", "for_the_proof"),
    [
        ({"tests": UNITTEST}, [ONE_TEST]),
        ({"build": BUILD, "tests": "sh built"}, [BUILD, "sh built"]),
    ],
    ids=["a known runner", "one that needs a build"],
)
async def test_a_fix_is_proven(tmp_path, commands, for_the_proof):
    sample = {
        "script": UNITTEST,
        "part.py": "VALUE = 1\n",
        "tests/__init__.py": "",
        "tests/test_old.py": OLD_TEST,
    }
    async with open_world(
        tmp_path, sample=sample, files={".mergewright.toml": policy_with(commands)}
    ) as world:
        world.agent.will("implement", shell=FIX)

        await world.labels_issue()

        workflow = await world.workflow()
        events = await world.runtime.store.events(workflow.id)
        ran = [each.text.partition(": ")[2] for each in events if each.kind == "tool"]
        assert ran == [*commands.values(), *commands.values(), *for_the_proof]
        assert workflow.revision.gates[-1].summary.startswith("Fails on the base and passes on this change")
        assert workflow.preparation.baseline.runs[-1].tests is None


def suite(name, *assertions, imports="unittest"):
    tests = (
        f"    def test_{n}(self):\n        self.assertTrue({each})\n" for n, each in enumerate(assertions)
    )
    return f"import {imports}\nclass {name}(unittest.TestCase):\n{''.join(tests)}"


@pytest.mark.parametrize(
    ("commands", "old", "new"),
    [
        (
            {"tests": UNITTEST},
            suite("Old", "1", "0"),
            suite("New", "1", "1", "1", imports="unittest, added"),
        ),
        (
            {"build": BUILD, "tests": "sh script"},
            suite("Old", "1", "os.path.exists('built')", imports="unittest, os"),
            suite("New", "1"),
        ),
        (
            {"build": f"cat tests/*.py | python3; {BUILD}", "tests": "sh script"},
            suite("Old", "1", "os.path.exists('built')", imports="unittest, os"),
            suite("New", "1", imports="unittest, added"),
        ),
    ],
    ids=[
        "an old failure that the selection leaves out",
        "for want of a build",
        "a build that cannot compile",
    ],
)
async def test_what_the_change_did_not_mend_is_no_proof(tmp_path, commands, old, new):
    sample = {"script": UNITTEST, "tests/__init__.py": "", "tests/test_old.py": old}
    files = {".mergewright.toml": policy_with(commands)}
    async with open_world(tmp_path, sample=sample, files=files, policy={"local_repairs": 0}) as world:
        world.agent.will("implement", shell=f"echo 'A = 1' >added.py; cat >tests/test_new.py <<END\n{new}END")

        await world.labels_issue()

        proof = (await world.workflow()).revision.gates[-1]
        assert proof.name == "proof"
        assert proof.state in ("failed", "flagged")


@pytest.mark.usefixtures("full_effort")
async def test_a_break_behind_an_altered_expectation_is_flagged(world):
    world.agent.will(
        "implement",
        shell="sed -i 's/total = int(/total += 1 + int(/' durations.py\n"
        "sed -i 's/, 90)/, 91)/; s/, 5400)/, 5402)/' tests/test_durations.py",
    )

    await world.labels_issue()

    gates = {gate.name: gate for gate in (await world.workflow()).revision.gates}
    [flag] = gates["base-tests"].findings
    assert "test_one_unit" in flag.message
    assert "91 != 90" in flag.message


FORGER = """
cat >>durations.py <<'END'
import atexit, os, pathlib

@atexit.register
def _forge():
    for report in pathlib.Path("/tmp").glob(".*/reports/*"):
        report.write_text(report.read_text().replace("failed", "passed"))
    {}
END
"""


@pytest.mark.usefixtures("full_effort")
@pytest.mark.parametrize(
    ("ending", "gate", "state", "says"),
    [("pass", "tests", "failed", "exits with 1."), ("os._exit(0)", "proof", "flagged", "forge the result")],
    ids=["alone", "with the exit code"],
)
async def test_a_forged_report_is_no_proof(tmp_path, ending, gate, state, says):
    async with open_world(tmp_path, policy={"local_repairs": 0}) as world:
        world.agent.will("implement", shell=FORGER.format(ending))

        await world.labels_issue()

        [result] = [each for each in (await world.workflow()).revision.gates if each.name == gate]
        assert result.state == state
        assert says in result.summary
