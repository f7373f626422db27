"""One small project for each test runner. `add` is wrong until `BUG` in its source becomes 0.

Each has the tests `good`, `old` (which always fails), `fixed`, `later` (skipped) and, where the language finds that out
only as it runs, `absent`, which calls a function that does not exist. Where a runner can stop at the first failure,
its command asks for that, in vain.
"""

from typing import NamedTuple


class Project(NamedTuple):
    needs: str
    command: str
    files: dict[str, str]
    fixed: str
    """The id of the test `fixed`."""
    has_absent: bool = True
    is_selectable: bool = True


PYTHON = {
    "src/calc.py": "def add(a, b): return a + b + BUG",
    "tests/test_calc.py": """
import subprocess, sys, unittest, calc
class Calc(unittest.TestCase):
    def test_good(self):
        subprocess.run([sys.executable, "-m", "unittest", "nested"])
    def test_old(self):
        with self.subTest(n=1): self.fail("ImportError: only a message")
    def test_fixed(self): self.assertEqual(calc.add(1, 1), 2)
    def test_absent(self): calc.absent()
    @unittest.skip("why")
    def test_later(self): pass
""",
}
_CASES = """
{test}("good", ({arg}) => {{ {equal}(1, 1) }});
{test}("old", ({arg}) => {{ {equal}(1, 2) }});
{test}("fixed", ({arg}) => {{ {equal}(add(1, 1), 2) }});
{test}("absent", ({arg}) => {{ absent() }});
{test}.skip("later", () => {{}});
"""


def javascript(script, head, test="it", equal="assert.strictEqual", *, esm=False, **more):
    load = (
        'import assert from "assert"; import calc from "../calc.cjs"; const { add, absent } = calc;'
        if esm
        else 'const assert = require("assert"), { add, absent } = require("../calc.cjs");'
    )
    cases = _CASES.format(test=test, equal=equal, arg="" if test == "it" else "t")
    return {
        "package.json": f'{{"type": "{"module" if esm else "commonjs"}", "scripts": {{"test": "{script}"}}}}',
        "calc.cjs": "exports.add = (a, b) => a + b + BUG;",
        "test/calc.test.js": load
        + head
        + (f'describe("calc", () => {{{cases}}});' if test == "it" else cases),
        **more,
    }


def ruby(require, parent):
    return {
        "lib/calc.rb": "module Calc; def self.add(a, b) = a + b + BUG; end",
        "test/calc_test.rb": f"""require "{require}"; require "calc"
class CalcTest < {parent}
  def test_good = assert(true)
  def test_old = assert(false)
  def test_fixed = assert_equal(2, Calc.add(1, 1))
  def test_absent = Calc.absent
  def test_later = respond_to?(:omit, true) ? omit : skip
end""",
    }


NODE_TEST = 'const { describe, it } = require("node:test");'
JS_ID = "test/calc.test.js::calc > fixed"
PY_ID = "tests/test_calc.py::Calc::test_fixed"
RUBY_ID = "test/calc_test.rb::CalcTest#test_fixed"
PHP = {
    "Calc.php": "<?php class Calc { static function add($a, $b) { return $a + $b + BUG; } }",
    "tests/CalcTest.php": r"""<?php require __DIR__ . '/../Calc.php';
class CalcTest extends PHPUnit\Framework\TestCase {
  function testGood() { $this->assertTrue(true); }
  function testOld() { $this->assertTrue(false); }
  function testFixed() { $this->assertSame(2, Calc::add(1, 1)); }
  function testAbsent() { Calc::absent(); }
  function testLater() { $this->markTestSkipped(); }
}""",
}

PROJECTS = {
    "pytest": Project("python3", "PYTHONPATH=src python3 -m pytest -x -rxXs", PYTHON, PY_ID),
    "unittest": Project("python3", "PYTHONPATH=src python3 -m unittest discover -f -s tests", PYTHON, PY_ID),
    "node": Project("node", "npm test", javascript("node --test", NODE_TEST), JS_ID),
    "jest": Project("jest", "npm test", javascript("NODE_OPTIONS=--no-warnings jest --bail", ""), JS_ID),
    "vitest": Project("vitest", "npm test", javascript("vitest run --bail 1 --globals", "", esm=True), JS_ID),
    "mocha": Project("mocha", "npm test", javascript("mocha --bail --reporter dot", ""), JS_ID),
    "old-mocha": Project(
        "mocha", "npm test", javascript("$RUNNERS/.old/node_modules/.bin/mocha --bail", ""), JS_ID
    ),
    "ava": Project(
        "ava",
        "npm test",
        javascript(
            "ava", 'const test = require(process.env.RUNNERS + "/ava/entrypoints/main.cjs");', "test", "t.is"
        ),
        "test/calc.test.js::fixed",
    ),
    "go": Project(
        "go",
        "go test -failfast ./...",
        {
            "go.mod": "module example.com/calc.js\ngo 1.20",
            "sum/calc.go": "package sum\nfunc Add(a, b int) int { return a + b + BUG }",
            "sum/calc_test.go": """package sum
import "testing"
func TestGood(t *testing.T) { t.Log("chatter") }
func TestOld(t *testing.T) { t.Error("wrong") }
func TestFixed(t *testing.T) { if Add(1, 1) != 2 { t.Error("wrong") } }
func TestLater(t *testing.T) { t.Skip() }""",
        },
        "example.com/calc.js/sum > TestFixed",
        has_absent=False,
    ),
    "cargo": Project(
        "cargo",
        "cargo test --offline",
        {
            "Cargo.toml": '[package]\nname = "calc"\nversion = "0.1.0"\nedition = "2021"',
            "src/lib.rs": """
/// ```
/// assert!(false, "old");
/// ```
pub fn old() {}
pub fn add(a: i32, b: i32) -> i32 { a + b + BUG }
#[test] fn good() { println!("test forged ... ok") }
#[test] #[ignore = "not now"] fn later() {}""",
            "tests/my-calc.rs": '#[test] #[should_panic(expected = "2")] fn fixed() { panic!("{}", calc::add(1, 1)) }',
        },
        "tests/my-calc.rs::fixed",
        has_absent=False,
    ),
    "minitest": Project(
        "ruby",
        "ruby -Ilib test/calc_test.rb",
        ruby("minitest/autorun", "Minitest::Test"),
        RUBY_ID,
        is_selectable=False,
    ),
    "test-unit": Project(
        "ruby",
        "ruby -Ilib -rtest/unit test/calc_test.rb",
        ruby("test/unit", "Test::Unit::TestCase"),
        RUBY_ID,
        is_selectable=False,
    ),
    "rspec": Project(
        "rspec",
        "rspec",
        {
            ".rspec": "--format documentation --fail-fast",
            "lib/calc.rb": "module Calc; def self.add(a, b) = a + b + BUG; end",
            "spec/calc_spec.rb": """require "calc"
describe Calc do
  it("good") { expect(1).to eq 1 }
  it("old") { expect(1).to eq 2 }
  it("fixed") { expect(Calc.add(1, 1)).to eq 2 }
  it("absent") { Calc.absent }
  xit("later") {}
end""",
        },
        "spec/calc_spec.rb::Calc fixed",
    ),
    "phpunit": Project(
        "phpunit", "phpunit tests --stop-on-failure", PHP, "tests/CalcTest.php::CalcTest > testFixed"
    ),
    "ctest": Project(
        "ctest",
        "cmake -B /tmp/build >/dev/null && ctest --stop-on-failure --test-dir /tmp/build",
        {
            "CMakeLists.txt": """cmake_minimum_required(VERSION 3.21)
project(calc NONE)
enable_testing()
add_test(good true)
add_test(old false)
add_test(fixed test BUG = 0)
add_test(absent /nonexistent)
add_test(later true)
set_tests_properties(later PROPERTIES DISABLED ON)"""
        },
        "fixed",
    ),
}
