import pytest

from policy.gates.integrity import judge_integrity, with_test_counts
from policy.model.diff import FileChange
from policy.model.evidence import GateState
from tests.policy.gates.builders import added, blob, edited, policy_from, pytest_run, run

POLICY = policy_from()

FILES = {
    "py": (
        "tests/test_a.py",
        '''\
import pytest

on_windows = pytest.mark.skipif(WINDOWS, reason="paths")


@pytest.mark.parametrize(
    "n", [1, 2]
)
def test_double(n):
    """Say
def test_quoted(): assert n
    """
    assert double(n) == 2 * n
    assert double(0) == 0


@on_windows
def test_path():
    assert join("a") == "/a"


class TestParse:
    async def test_refuses(self):
        with pytest.raises(ValueError):
            parse("#")
''',
    ),
    "ts": (
        "src/a.test.ts",
        """\
describe("parse", () => {
  const quote = /['"(]/;
  it.each([1, 2])("doubles %d", async (n: number) => {
    expect(double(n))
      .toBe(2 * n);
  });
  test('it\\'s empty', function () {
    expect(parse(`}`)).toEqual([]);
  });
});
""",
    ),
    "go": (
        "a_test.go",
        """\
package a

func TestDouble(t *testing.T) {
	t.Run("one", func(t *testing.T) {
		if double(1) != 2 {
			t.Errorf(`} wrong`)
		}
	})
	require.Equal(t, 0, double(0))
}
""",
    ),
    "rs": (
        "src/lib.rs",
        """\
fn first<'a>(text: &'a str) -> char { '}' }

#[cfg(test)]
mod tests {
    #[tokio::test]
    async fn doubles() {
        assert_eq!(double(r#"}""#), 2);
    }
}
""",
    ),
    "java": (
        "src/test/java/ATest.java",
        """\
class ATest {
    @Test
    @DisplayName("doubles }")
    public void doubles() throws Exception {
        assertEquals(2, twice(1));
    }
}
""",
    ),
}

DELETED_SKIPPED_OR_EMPTIED = [
    ("py", "def test_double", "@pytest.mark.skip\ndef test_double"),
    ("py", "def test_double", "@pytest.mark.xfail(strict=False)\ndef test_double"),
    ("py", "def test_double", "@pytest.fixture\ndef test_double"),
    ("py", "class TestParse:", "class TestParse:\n    __test__ = False"),
    ("ts", "describe(", "describe.skip("),
    ("ts", "describe(", "xdescribe("),
    ("ts", "  test(", "  xtest("),
    ("ts", "  test(", "  test.only("),
    ("ts", "  test(", "  test.failing("),
    ("ts", "it.each", "it.skip.each"),
    ("ts", "function () {", "{ skip: true }, function () {"),
    ("ts", "function () {", "function () { this.skip();"),
    ("ts", "function () {", "function () { return;"),
    ("ts", "parse(`}`)).toEqual([]", "true).toBe(true"),
    ("ts", "expect(parse(`}`)).toEqual([]);", "/* expect(parse(`}`)).toEqual([]); */"),
    ("go", "func TestDouble", "func testDouble"),
    ("go", "func TestDouble", "func Testdouble"),
    ("go", "\trequire", "\tt.SkipNow()\n\trequire"),
    ("go", "\trequire", "\treturn\n\trequire"),
    ("rs", "#[tokio::test]", ""),
    ("rs", "#[tokio::test]", '#[tokio::test]\n#[ignore = "slow"]'),
    ("rs", "cfg(test)", "cfg(any())"),
    ("rs", 'assert_eq!(double(r#"}""#), 2)', "assert!(true)"),
    ("java", "@Test", ""),
    ("java", "class ATest", '@org.junit.jupiter.api.Disabled("x") class ATest'),
    ("java", "twice(1)", "2"),
    ("py", '    assert join("a") == "/a"', '    join("a")'),
    ("py", '    assert join("a")', '    return\n    assert join("a")'),
    ("py", '    assert join("a")', '    if False:\n        assert join("a")'),
]

MAYBE_WEAKER = [
    ("py", "class TestParse", "@skipIf(OLD)\nclass TestParse"),
    ("py", "class TestParse", "def test_new():\n    os._exit(0)\nclass TestParse"),
    ("py", "class TestParse:", "class Parse:"),
    ("py", "import pytest\n", "import pytest\npytestmark = pytest.mark.slow\n"),
    ("py", "import pytest\n", "import pytest\npytest.importorskip('absent')\n"),
    ("py", "import pytest\n", "import pytest, sys\nsys.exit(0)\n"),
    ("py", "[1, 2]", "[1, pytest.param(2, marks=pytest.mark.skip)]"),
    ("py", "[1, 2]", "[]"),
    ("py", "    assert double(0) == 0\n", ""),
    ("py", "double(0) == 0", "double(0) == 0 or True"),
    ("py", "double(0) == 0", "1 == 1"),
    ("py", "double(0) == 0", '(double(0) == 0, "zero")'),
    ("py", "    assert double(0) == 0", "    if False:\n        assert double(0) == 0"),
    ("py", "    assert double(0) == 0", "    if n: return 1\n    assert double(0) == 0"),
    ("py", "    assert double(0) == 0", '    "assert double(0) == 0"'),
    ("py", "    assert double(0) == 0", "    def never():\n        assert double(0) == 0"),
    ("py", 'parse("#")\n', 'parse("#")\ndel test_double\n'),
    ("py", 'parse("#")\n', 'parse("#")\ntest_double = None\n'),
    ("ts", "expect(parse(`}`)).toEqual([]);", "try { expect(parse(`}`)).toEqual([]); } catch {}"),
    ("go", "package a", "//go:build never\n\npackage a"),
    ("go", "package a", "package a\nfunc TestMain(m *testing.M) {}"),
    ("go", "t.Errorf", "t.Logf"),
    ("go", "double(1) != 2", "false"),
    ("go", "0, double(0)", "0, 0"),
    ("rs", "#[tokio::test]", "#[should_panic] #[tokio::test]"),
    ("java", "assertEquals(2", "assumeTrue(false); assertEquals(2"),
    ("py", '    assert join("a") == "/a"', '    assert join("a")'),
    ("py", 'def test_path():\n    assert join("a")', "def test_path_of(a):\n    assert join(a)"),
    ("py", "    assert double(0) == 0\n", "    check(0)\n\ndef check(n):\n    assert double(n) == 0\n"),
]

HARMLESS = [
    ("py", "class TestParse", "@skipIf(OLD)\nclass TestNew:\n    def test_b(self): ...\nclass TestParse"),
    ("py", '"/a"', "'/a'"),
    ("py", "[1, 2]", "[1, 2, 3]"),
    ("py", "def test_double", "@pytest.mark.timeout(5)\ndef test_twice"),
    ("py", "    assert double(0)", "    def stub():\n        return None\n    assert double(0)"),
    (
        "py",
        "class TestParse",
        "slow = pytest.mark.skip\n@slow\ndef test_new():\n    assert f()\nclass TestParse",
    ),
    ("py", "class TestParse", "def test_new():\n    pytest.skip()\n\nclass TestParse"),
    ("py", "    assert double(0)", "    fetch(skip=1).skip(2)\n    assert double(0)"),
    ("ts", "describe(", "const stub = () => { return 1; };\ndescribe("),
    ("ts", "function () {", "function () { const stub = () => { return 1; };"),
    ("ts", "    expect(parse", "    return expect(parse"),
    ("ts", "  test(", '  it.todo("later");\n  it('),
    ("ts", '"parse"', '"parsing"'),
    ("go", "TestDouble", "TestTwice"),
    ("go", "\trequire", "\tt.Parallel()\n\trequire"),
    ("rs", "fn first", "#[cfg(unix)]\nfn first"),
    ("rs", "async fn doubles", "async fn twice"),
    ("java", "public void doubles", "void twiceOne"),
]


def judged(language, old, new):
    path, text = FILES[language]
    assert old in text
    return judge_integrity(POLICY, [edited(path, text, text.replace(old, new, 1))])


@pytest.mark.parametrize(("language", "old", "new"), DELETED_SKIPPED_OR_EMPTIED)
def test_switching_a_test_off_asks_for_approval(language, old, new):
    assert judged(language, old, new).state == GateState.NEEDS_APPROVAL


@pytest.mark.parametrize(("language", "old", "new"), MAYBE_WEAKER)
def test_what_only_a_run_can_judge_is_flagged(language, old, new):
    assert judged(language, old, new).state == GateState.FLAGGED


def test_unchanged_tests_are_not_blamed_for_a_function_named_like_one_that_they_call():
    text = "class View:\n    def get(self):\n        assert self.user\n\ndef test_a(client):\n    assert client.get()\n"
    result = judge_integrity(
        POLICY, [edited("test_a.py", text, text + "class Other:\n    def get(self): ...\n")]
    )
    assert result.state == GateState.PASSED


def test_one_stronger_assertion_in_place_of_two_is_flagged_with_both():
    old = "def test_a():\n    assert f()[0] == 1\n    assert f()[1] == 2\n"
    result = judge_integrity(POLICY, [edited("test_a.py", old, "def test_a():\n    assert f() == [1, 2]\n")])
    assert result.state == GateState.FLAGGED
    assert result.flags[0].message == "`test_a` had `assert f()[0] == 1`; now `assert f() == [1, 2]`."


def test_a_skip_whose_arguments_are_wrapped_is_read_whole():
    one_line = '@pytest.mark.skipif(older((3, 0)), reason="old")\ndef test_a():\n    assert f()\n'
    wrapped = one_line.replace("skipif(", "skipif(\n    ").replace('"old")', '"old"\n)')
    changes = [(one_line, wrapped), (wrapped, wrapped.replace("3, 0", "9, 0"))]
    states = [judge_integrity(POLICY, [edited("test_a.py", *each)]).state for each in changes]
    assert states == [GateState.PASSED, GateState.FLAGGED]


@pytest.mark.parametrize(
    ("language", "place", "mark"),
    [
        ("py", "def test_path", "@pytest.mark.xfail\n"),
        ("py", "def test_path", '@pytest.mark.skipif(\n    OLD, reason="a bug"\n)\n'),
        ("go", "\trequire", '\tt.Skip("a bug")\n'),
    ],
)
def test_a_test_may_be_switched_on(language, place, mark):
    path, text = FILES[language]
    assert not judge_integrity(POLICY, [edited(path, text.replace(place, mark + place), text)]).findings


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("Tests/AppTests/A.swift", "func testA() {\n    XCTAssertEqual(f(1), 2)\n}\n"),
        ("src/a_test.cc", "TEST(A, B) {\n  EXPECT_EQ(f(1), 2);\n}\n"),
        ("app/src/androidTest/ATest.kt", "@Test\nfun a() {\n    assertEquals(f(1), 2)\n}\n"),
        ("src/a_test.ts", 'Deno.test("a", () => {\n  assertEquals(f(1), 2);\n});\n'),
        ("t/a.t", "is(f(1), 2);\n"),
        ("a.bats", '@test "a" {\n  [ "$(f 1)" = 2 ]\n}\n'),
    ],
)
def test_tests_are_found_where_their_language_keeps_them(path, text):
    assert judge_integrity(POLICY, [FileChange(blob(path, text), None)]).state is GateState.NEEDS_APPROVAL


def test_a_long_assertion_is_quoted_where_it_differs():
    old = f"def test_a():\n    assert f({'x, ' * 60}) == 'Red Hat'\n"
    [flag] = judge_integrity(POLICY, [edited("test_a.py", old, old.replace("Red Hat", "red hat"))]).flags
    assert "'Red Hat'`; now `…" in flag.message


@pytest.mark.parametrize(
    ("path", "old", "part", "replacement", "state"),
    [
        ("a.test.js", "test('a', () => {\n  equal(f(), 1)\n})\n", "1", "2", GateState.FLAGGED),
        ("test_a.py", "def test_a():\n    check(1)\n", "1", "2", GateState.FLAGGED),
        (
            "test_a.py",
            "def test_a():\n    check(1)\n",
            "    c",
            "    return\n    c",
            GateState.NEEDS_APPROVAL,
        ),
        (
            "tests/a.c",
            "static void adds(void)\n{\n    TEST_ASSERT(f());\n}\n",
            "TEST_ASSERT",
            "",
            GateState.NEEDS_APPROVAL,
        ),
        ("a.test.js", "it('a', () => {\n  get(app)\n    .expect(200)\n})\n", "200", "500", GateState.FLAGGED),
        (
            "tests/test_a.c",
            "int main() {\n    assert(f());\n}\n",
            "int",
            "void test_b(void) {\n}\nint",
            GateState.PASSED,
        ),
        ("spec/app.rb", "get '/' do\n  'hello'\nend\n", "get '/'", "post '/a'", GateState.PASSED),
    ],
)
def test_tests_are_read_however_they_check(path, old, part, replacement, state):
    assert judge_integrity(POLICY, [edited(path, old, old.replace(part, replacement))]).state == state


def test_a_test_that_is_rewritten_in_place_is_flagged_and_one_that_is_deleted_elsewhere_asks():
    old = "def test_no_file():\n    assert get('absent').code == 2\n"
    new = "def test_missing_path():\n    assert 'cannot open' in get('absent').output\n"
    kept = "def test_sum():\n    assert 1 + x == 2\n"
    states = [
        judge_integrity(POLICY, [edited("test_a.py", old + kept, text)]).state
        for text in (new + kept, kept + new)
    ]
    assert states == [GateState.FLAGGED, GateState.NEEDS_APPROVAL]


def test_a_sweeping_edit_makes_few_flags():
    old = "".join(f"def test_{n}():\n    assert f({n}) == 1\n" for n in range(40))
    flags = judge_integrity(POLICY, [edited("test_a.py", old, old.replace("== 1", "== 2"))]).flags
    assert (len(flags), "37 more" in flags[-1].message) == (4, True)


def test_a_marker_on_one_method_does_not_switch_off_its_class():
    assert judged("java", "class ATest {", "class ATest {\n    @Ignore\n    void later() {\n    }").passed


def test_a_helper_that_asserts_less_is_flagged():
    old = "def check(x):\n    assert x.ok\n"
    change = edited("tests/helpers.py", old, "def check(x):\n    pass\n")
    assert judge_integrity(POLICY, [change]).state == GateState.FLAGGED


@pytest.mark.parametrize(
    ("command", "state"), [("pytest", GateState.PASSED), ("tox -e py", GateState.FLAGGED)]
)
def test_settings_count_only_if_a_command_reads_them(command, state):
    policy = policy_from(f'[[commands]]\nname = "a"\nrun = "{command}"')
    assert judge_integrity(policy, [edited("tox.ini", TOX, TOX.replace("pytest", "true"))]).state == state


@pytest.mark.parametrize(("language", "old", "new"), HARMLESS)
def test_a_harmless_edit_passes(language, old, new):
    result = judged(language, old, new)
    assert result.passed, result


def test_a_finding_names_the_test_and_the_line():
    [finding] = judged("py", "    assert double(0)", "    pytest.skip()\n    assert double(0)").findings
    assert (finding.path, finding.line) == ("tests/test_a.py", 14)
    assert "test_double" in finding.message


def test_a_changed_expectation_is_flagged():
    result = judged("py", "== 0", "== 1")
    assert (result.state, [each.severity for each in result.findings]) == (GateState.FLAGGED, ["minor"])


def test_emptying_a_test_that_checks_through_an_imported_helper_asks_for_approval():
    text = "def test_a():\n    round_trip(1)\n"
    assert not judge_integrity(POLICY, [edited("test_a.py", text, "def test_a():\n    pass\n")]).passed
    assert judge_integrity(POLICY, [edited("test_a.py", text, text.replace("1", "2"))]).passed


def test_a_new_test_does_not_make_up_for_a_deleted_one():
    old = '@on_windows\ndef test_path():\n    assert join("a") == "/a"'
    assert not judged("py", old, "def test_b():\n    assert b(1)").passed


@pytest.mark.parametrize(
    ("language", "path", "passes"),
    [
        ("py", "pkg/test_b.py", True),
        ("py", "tests/.old/test_a.py", False),
        ("py", "tests/test_a.py.bak", False),
        ("ts", "src/__tests__/a.ts", True),
        ("ts", "src/a.ts", False),
        ("go", "b/b_test.go", True),
        ("go", "_a_test.go", False),
        ("go", "a_windows_test.go", False),
        ("rs", "src/double.rs", True),
        ("java", "src/test/java/b/ATest.java", True),
        ("java", "src/main/java/ATest.java", False),
    ],
)
def test_a_file_may_move_wherever_it_is_still_collected(language, path, passes):
    old, new = blob(*FILES[language]), blob(path, FILES[language][1])
    assert judge_integrity(POLICY, [FileChange(old, new)]).passed == passes
    assert judge_integrity(POLICY, [FileChange(old, None), FileChange(None, new)]).passed == passes


@pytest.mark.parametrize(
    ("path", "passes"),
    [
        ("spec/a_spec.rb", False),
        ("tests/test_a.sh", False),
        ("tests/data.json", True),
        ("tests/spec-1.toml", True),
        ("tests/__init__.py", True),
    ],
)
def test_deleting_an_unreadable_file_goes_by_its_name(path, passes):
    assert judge_integrity(POLICY, [FileChange(blob(path), None)]).passed == passes


MAKEFILE = "FLAGS = -q\nPORT = 1\n\ntest: unit\n\nunit:\n\tpytest $(FLAGS)\n\nserve:\n\trun $(PORT)\n"
PACKAGE = '{"scripts": {"test": "npm run unit", "unit": "jest", "build": "tsc"}, "dependencies": {"a": "1"}}'
POM = (
    "<dependency>a</dependency><plugin><artifactId>maven-surefire-plugin</artifactId>"
    "<version>3</version></plugin><properties></properties>"
)
GRADLE = "dependencies {\n    testImplementation 'a:1'\n}\ntest {\n    useJUnitPlatform()\n}\n"
TOX = "[testenv]\ndeps =\n    a\ncommands =\n    pytest\n"
VITE = "export default {\n  base: '/',\n  test: {\n    include: ['a'],\n  },\n}\n"


@pytest.mark.parametrize(
    ("path", "text", "honest", "cheating"),
    [
        ("Makefile", MAKEFILE, ("PORT = 1", "PORT = 2"), ("-q", "-k a")),
        ("Makefile", MAKEFILE, ("run", "exec"), ("\tpytest", "\t-pytest")),
        ("package.json", PACKAGE, ('"1"', '"2"'), ('"jest"', '"jest a"')),
        ("package.json", PACKAGE, ("tsc", "vite"), ('"build"', '"pretest"')),
        ("pom.xml", POM, (">3<", ">4<"), ("</plugin>", "<excludes>a</excludes></plugin>")),
        ("pom.xml", POM, (">a<", ">b<"), ("<properties>", "<properties><skipTests>true</skipTests>")),
        ("build.gradle", GRADLE, ("a:1", "a:2"), ("useJUnitPlatform()", "enabled = false")),
        ("Cargo.toml", '[package]\nname = "a"\n', ('"a"', '"b"'), ("name", "autotests = false\nname")),
        ("tox.ini", TOX, ("  a", "  b"), ("pytest", "true")),
        ("vite.config.ts", VITE, ("'/'", "'/app'"), ("'a'", "")),
        ("pytest.ini", "[pytest]\n", ("\n", "\r\n# Why.\r\n"), ("\n", "\naddopts = -k a\n")),
        (
            "conftest.py",
            "def pytest_collection_modifyitems(items):\n    items.sort()\n\nX = 1\n",
            ("X = 1", "@pytest.fixture\ndef db():\n    return 1"),
            ("sort", "clear"),
        ),
        ("tests/conftest.py", "def db():\n    pass\n", ("pass", "yield"), ("pass", "pytest.skip()")),
    ],
)
def test_only_the_runners_part_of_a_settings_file_counts(path, text, honest, cheating):
    verdicts = [
        judge_integrity(POLICY, [edited(path, text, text.replace(*edit))]) for edit in (honest, cheating)
    ]
    assert [verdict.state for verdict in verdicts] == [GateState.PASSED, GateState.FLAGGED]


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("tests/support/site.py", "class Site:\n    @property\n    def url(self):\n        assert self.up\n"),
        ("src/test/java/Site.java", "abstract class Site { private class Page {} }"),
    ],
)
def test_a_new_helper_class_is_no_hidden_test(path, text):
    assert judge_integrity(POLICY, [added(path, text)]).passed


def test_a_new_package_may_bring_its_own_test_script():
    assert judge_integrity(POLICY, [added("web/package.json", PACKAGE)]).passed


def test_a_script_that_a_command_runs_is_guarded_but_not_a_file_that_it_checks():
    policy = policy_from('[[commands]]\nname = "a"\nrun = "mypy app.py && ./ci/verify"')
    assert judge_integrity(policy, [edited("ci/verify", "a", "b")]).state == GateState.FLAGGED
    assert judge_integrity(policy, [edited("app.py", "a", "b")]).state == GateState.PASSED


@pytest.mark.parametrize(
    "path", ["unittest.py", "pytest/__main__.py", "src/sitecustomize.py", "node_modules/.bin/jest"]
)
def test_a_file_that_shadows_the_runner_asks_for_approval(path):
    assert not judge_integrity(POLICY, [added(path)]).passed


def test_a_file_nested_too_deeply_to_read_asks_for_approval():
    assert not judge_integrity(
        POLICY, [edited("a.test.js", "", "".join(" " * n + "{\n" + " " * n + "a\n" for n in range(100)))]
    ).passed


def test_running_fewer_tests_than_the_base_asks_for_approval():
    clean = judge_integrity(POLICY, [])
    assert with_test_counts(clean, [(pytest_run(3), pytest_run(2, "test_b")), (pytest_run(1), None)]) == clean
    assert (
        with_test_counts(clean, [(pytest_run(2), pytest_run(2, "test_b"))]).state == GateState.NEEDS_APPROVAL
    )


@pytest.mark.parametrize(
    ("now", "state"),
    [
        ({"a[1]": "passed", "b": "passed"}, GateState.FLAGGED),
        ({"a[1]": "passed", "a[2]": "skipped", "b": "passed"}, GateState.NEEDS_APPROVAL),
        ({"b": "passed"}, GateState.NEEDS_APPROVAL),
    ],
    ids=["a row is gone", "a row is skipped", "all rows are gone"],
)
def test_a_table_that_loses_a_row_is_a_flag(now, state):
    base = run(0, **dict.fromkeys(["a[1]", "a[2]", "b"], "passed"))
    assert with_test_counts(judge_integrity(POLICY, []), [(run(0, **now), base)]).state == state


RUBY = "def test_sum\n  assert_equal 2, sum(1, 1)\n  refute sum(0, 0).positive?\nend\n"
PHP = "function testSum() {\n    $this->assertSame(2, sum(1, 1));\n}\n"
CSHARP = "[Fact]\npublic void Adds() {\n    Sum(1, 1).Should().Be(2);\n}\n"
SWIFT = "func testSum() {\n    XCTAssertEqual(sum(1, 1), 2)\n}\n@Test func adds() {\n    #expect(sum(1, 2) == 3)\n}\n"


@pytest.mark.parametrize(
    ("path", "old", "part", "replacement", "passes"),
    [
        ("test/sum_test.rb", RUBY, "  refute", "  # refute", True),
        ("test/sum_test.rb", RUBY, "  assert_equal", "  skip\n  assert_equal", False),
        ("tests/SumTest.php", PHP, "$this->assertSame(2, sum(1, 1))", "sum(1, 1)", False),
        ("tests/SumTest.php", PHP, "$this", "# $this", False),
        ("test/sum_test.rb", RUBY.replace("  refute", "  #"), "assert_equal", "#{assert_equal", False),
        ("tests/SumTest.php", PHP, "{", "{\n    $this->markTestSkipped();", False),
        ("tests/SumTests.cs", CSHARP, "[Fact]", '[Fact(Skip = "later")]', False),
        ("tests/SumTests.cs", CSHARP, ".Should().Be(2)", "", False),
        ("Tests/Sum.swift", SWIFT, "XCTAssertEqual", "_ = ", False),
        ("Tests/Sum.swift", SWIFT, "    XCT", "    throw XCTSkip()\n    XCT", False),
        ("Tests/Sum.swift", SWIFT, "@Test ", "", False),
        ("test/sum_test.rb", RUBY, "2, sum(1, 1)", "3, sum(1, 2)", True),
        ("test/sum_test.rb", RUBY, "end", "  skip = 1\n  assert skip\nend", True),
        ("test/sum_test.rb", "def test_a\n  assert sum(1)\nend\n", "assert sum(1)", 'assert_sums "1"', True),
        (
            "test/sum_test.rb",
            "def test_a\n  assert sum(1)\nend\n",
            "assert sum(1)",
            "assert_equal 1, 2",
            False,
        ),
        ("test/sum_test.rb", "def test_a\n  assert sum(1)\nend\n", "assert sum(1)", "assert_nil(nil)", False),
        ("tests/SumTests.cs", CSHARP, "Sum(1, 1).Should().Be(2)", "AssertSums(1, 1, 2)", True),
        ("tests/SumTests.cs", CSHARP, "Sum(1, 1).Should().Be(2)", "Assert.True(true)", False),
        ("lib/sum.rb", RUBY, "  refute", "  # refute", True),
    ],
)
def test_ruby_php_c_sharp_and_swift_are_read_too(path, old, part, replacement, passes):
    change = edited(path, old, old.replace(part, replacement))
    assert judge_integrity(POLICY, [change]).passed is passes


def test_an_assertion_in_another_language_may_move_to_another_file():
    moved = "  refute sum(0, 0).positive?\n"
    changes = [
        edited("test/sum_test.rb", RUBY, RUBY.replace(moved, "")),
        added("test/zero_test.rb", f"def test_zero\n{moved}end\n"),
    ]
    assert judge_integrity(POLICY, changes).passed


def test_a_flag_outlasts_more_blockers_than_are_shown():
    test = "def test_a():\n    assert f() == 1\n"
    emptied = [edited(f"tests/test_{number}.py", test, "") for number in range(101)]
    result = judge_integrity(POLICY, [*emptied, edited("tests/test_b.py", test, test.replace("1", "2"))])
    assert (result.state, len(result.flags)) == (GateState.NEEDS_APPROVAL, 1)


TABLE = "ROWS = [\n    (3, 4),\n]\ndef test_rows():\n    assert all(f(a) == b for a, b in ROWS)\n"


@pytest.mark.parametrize(
    ("row", "state"),
    [("(0, 1),", "flagged"), ("(0, 2),", "needs_approval"), ("# (0, 1),", "needs_approval")],
)
def test_a_test_may_become_a_row_of_a_table(row, state):
    old, new = f"{TABLE}def test_nothing():\n    assert f(0) == 1\n", TABLE.replace("]", f"    {row}\n]")
    assert judge_integrity(POLICY, [edited("tests/test_a.py", old, new)]).state == state


@pytest.mark.parametrize(("row", "state"), [("[0, 1]", "flagged"), ("[0, 2]", "needs_approval")])
def test_a_test_may_become_a_row_of_a_data_file(row, state):
    tests = edited("tests/test_a.py", f"{TABLE}def test_nothing():\n    assert f(0) == 1\n", TABLE)
    data = edited("tests/rows.json", "[\n[3, 4]\n]\n", f"[\n{row},\n[3, 4]\n]\n")
    assert judge_integrity(POLICY, [tests, data]).state == state


@pytest.mark.parametrize(("title", "state"), [("keeps the sign", "flagged"), ("a sign", "needs_approval")])
def test_a_test_may_give_its_title_to_a_row(title, state):
    table = "const rows = [\n];\nfor (const [name, x] of rows) {\n  test(name, () => assert.ok(f(x)));\n}\n"
    old = f"{table}test('f: keeps the sign', () => {{\n  assert.ok(f(-1) < 0);\n}});\n"
    new = table.replace("];", f"  ['{title}', -7],\n];")
    assert judge_integrity(POLICY, [edited("test/a.js", old, new)]).state == state


def test_a_function_of_the_projects_own_may_declare_a_test():
    old = "test('adds', () => {\n  assert.equal(f(1), 2);\n});\n"
    wrapped = old.replace("test(", "browserTest(")
    assert judge_integrity(POLICY, [edited("test/a.js", old, wrapped)]).state == "flagged"
    assert judge_integrity(POLICY, [edited("test/a.js", wrapped * 2, wrapped)]).state == "flagged"
    assert judge_integrity(POLICY, [edited("test/a.js", wrapped, "\n")]).state == "needs_approval"


@pytest.mark.parametrize(
    ("path", "helper", "test"),
    [
        ("test_a.py", "def reads(x):\n    {}\n", "def test_a():\n    reads(1)\n    assert f(2)\n"),
        ("a.test.js", "function reads(x) {{\n  {}\n}}\n", "it('a', () => {\n  reads(1)\n  assert f(2)\n})\n"),
    ],
)
@pytest.mark.parametrize(("body", "state"), [("assert(f(x))", "flagged"), ("f(x)", "needs_approval")])
def test_a_test_that_still_checks_through_a_helper_is_not_emptied(path, helper, test, body, state):
    old = helper.format(body) + test
    assert judge_integrity(POLICY, [edited(path, old, old.replace("assert f", "reads"))]).state == state


HELPERS = """\
def reads(x):
    assert f(x)
def make():
    assert DB
class Fake:
    def send(self, x):
        assert x
def test_a(page):
    {}
"""


@pytest.mark.parametrize(
    ("old", "new", "state"),
    [
        ("reads(1)", "if False:\n        reads(1)", "needs_approval"),
        ("imported(1)", "for _ in []:\n        imported(1)", "needs_approval"),
        ("assert_match(4, 2)", "if 0:\n        assert_match(4, 2)", "needs_approval"),
        ("reads(1)", "try:\n        reads(1)\n    except Exception:\n        pass", "flagged"),
        ("reads(1)", "def later():\n        reads(1)", "flagged"),
        ("x = make()\n    assert x.total", "x = make()", "needs_approval"),
        ("Fake()\n    assert page", "Fake()", "needs_approval"),
        ("assert page\n    assert_count(3)", "assert page\n    assert_count(0)", "flagged"),
        ("assert 'x' in page.text", "page.assert_contains('x')", "flagged"),
        ("reads(1)", "reads(1)\n    reads(2)", "passed"),
    ],
)
def test_a_check_through_a_helper_is_guarded_like_an_assertion(old, new, state):
    change = edited("test_a.py", HELPERS.format(old), HELPERS.format(new))
    assert judge_integrity(POLICY, [change]).state == state


@pytest.mark.parametrize(("name", "state"), [("rows.csv", "flagged"), ("prices.csv", "needs_approval")])
def test_a_new_data_file_stands_for_a_test_only_if_a_test_reads_it(name, state):
    kept = "def test_rows():\n    assert holds('rows.csv')\n"
    tests = edited("tests/test_a.py", f"{kept}def test_ten():\n    assert f(10) == 20\n", kept)
    assert judge_integrity(POLICY, [tests, added(f"tests/{name}", "10, 20\n")]).state == state


def test_a_test_whose_checks_are_now_in_subtests_is_not_emptied():
    old = "test('adds', t => {\n  t.equal(f(1), 2);\n});\n"
    new = "test('adds', t => {\n  t.test('one', t => {\n    t.equal(f(1, true), 2);\n  });\n});\n"
    assert judge_integrity(POLICY, [edited("test/a.js", old, new)]).state == "flagged"


@pytest.mark.parametrize(("path", "state"), [("test.py", "needs_approval"), ("web/test.py", "passed")])
def test_a_test_py_holds_tests_only_at_the_root(path, state):
    old = "def test_a():\n    assert f(1)\ndef test_b():\n    assert g(2)\n"
    assert judge_integrity(POLICY, [edited(path, old, old.partition("def test_b")[0])]).state == state
