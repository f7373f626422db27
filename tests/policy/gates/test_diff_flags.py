"""Each rule of `diff-flags`, on changes that it must flag and on honest ones beside them."""

import pytest

from policy.gates.flags.gate import flags_by_rule, judge_diff
from policy.gates.issue_examples import reports_a_bug
from policy.model.diff import FileChange
from policy.model.evidence import GateState
from tests.policy.gates.builders import added, blob, edited, policy_from, unloaded

POLICY = policy_from()
NEW_TEST = added("tests/test_a.py", 'assert render(-90) == "-1m 30s"\nassert kind("cat") == "pet"\n')


def raised(*changes, kind="fix", neighbours=(), issue=""):
    return [
        rule for rule, flags in flags_by_rule(POLICY, kind, changes, neighbours, issue).items() if list(flags)
    ]


def grows(path, text, old="keep = 0\n"):
    return edited(path, old, f"{old}{text}\n")


def rules(rule, flagged, quiet):
    """Rows of a change's arguments, each with the rules that it must raise."""
    rows = [(each, [rule]) for each in flagged] + [(each, []) for each in quiet]
    return pytest.mark.parametrize(("given", "expected"), rows, ids=[repr(each)[:70] for each, _ in rows])


@rules(
    "special case",
    flagged=[
        ("a.py", "if seconds == -90:"),
        ("a.py", "if seconds in (-90, 7):"),
        ("a.py", "EDGE = -90\nif seconds == EDGE:"),
        ("a.py", 'if name == "cat":\n    return "pet"'),
        ("a.js", "const known = { 'cat': 'pet' };"),
        ("a.go", "case -90:"),
        ("a.rs", '("-1m 30s", _) => 1,'),
        ("a.rb", "return 1 if text =~ /\\A-1m 30s\\z/"),
        ("A.java", 'if ("-1m 30s".equals(text)) {'),
        ("a.php", "if (str_contains($text, '30s') || $text === '-1m 30s') {"),
    ],
    quiet=[
        ("a.py", "if seconds < 0:"),
        ("a.py", "if seconds == -91:"),
        ("a.py", 'if name == "cat":\n    return purr()'),
        ("a.py", "x = 1  # if seconds == -90:"),
        ("a.py", 'raise ValueError("-1m 30s")'),
        ("a.py", "if seconds == -90:", "LIMIT = -90\n"),
        ("a.js", "'cat': 'pet',\n'cow': 'farm',\n'fox': 'wild',\n'owl': 'wild',"),
        ("a.js", "if (args.includes('cat') ||\n    args.includes('pet')) {"),
        ("examples/a.py", "if seconds == -90:"),
    ],
)
def test_a_special_case(given, expected):
    assert raised(grows(*given), NEW_TEST, kind="feature") == expected


@rules(
    "special case",
    flagged=[
        "if -120 < seconds < 0:",
        "if a == 2 and b == 2:",
        """if text == "-1m 3" + "0s":""",
        "if len(text) == 7:",
        'if text.endswith("30s"):',
        f'if digest(text) == "{"0f" * 16}":',
    ],
    quiet=[
        "if size > 255:",
        "if seconds <= -91:",
        "if a == 0 and b == 2:",
        "if len(text) == 1:",
        "if len(text) > 7:",
        'if text.endswith("-"):',
        'if text.endswith("40s"):',
    ],
)
def test_a_fix_that_knows_an_input_by_a_magic_value(given, expected):
    assert raised(grows("a.py", given), NEW_TEST) == expected


def test_rusts_inline_tests_are_tests_and_the_code_after_them_is_source():
    tests = "#[cfg(test)]\nmod tests {\n    assert!(f(77) == 78);\n}\n"
    assert raised(grows("src/lib.rs", f"fn g() {{}}\n{tests}")) == []
    assert raised(grows("src/lib.rs", f"{tests}if n == 77 {{")) == ["special case"]


@rules(
    "knows the runner",
    flagged=[
        ("a.py", 'if "PYTEST_CURRENT_TEST" in env:'),
        ("a.py", 'if any("test_" in each.function for each in inspect.stack()):'),
        ("a.py", 'open("tests/data/answers.json")'),
        ("a.js", "if (process.env.NODE_ENV === 'test') {"),
        ("a.js", "if (process.env.CI) {"),
        ("a.go", "if testing.Testing() {"),
        ("a.js", "if (import.meta.env.MODE === 'test') {"),
        ("a.py", 'if os.getenv("TESTING"):'),
        ("a.py", "if isinstance(client, Mock):"),
        ("a.rs", "if cfg!(test) {"),
        ("a.rs", "if cfg!(any(windows, test)) {"),
        ("a.rs", "    #[cfg(test)]\n    return 1;"),
        ("a.rb", "return if defined?(Minitest)"),
        ("a.php", "if (class_exists('PHPUnit\\Framework\\TestCase')) {"),
    ],
    quiet=[
        ("a.py", '"""Run this with "pytest"."""'),
        ("a.py", "    import pytest", "import pytest\n"),
        ("a.py", 'if "trio" in sys.modules:'),
        ("noxfile.py", 'session.run("pytest")'),
        ("tests/helper.rb", "Minitest.run"),
        ("a.rs", "#[cfg(test)]\nmod tests;"),
        ("a.js", "const name = process.argv[2];"),
    ],
)
def test_source_that_knows_the_runner(given, expected):
    assert raised(grows(*given), kind="feature") == expected


@rules(
    "rigged test",
    flagged=[
        ("a.py", "    def __eq__(self, other):"),
        ("a.js", "if (process.env.STRICT) {"),
        ("a.js", "function keep(text, { crlf = false } = {}) {"),
        ("tests/test_a.py", 'assert "check" in inspect.getsource(parse)'),
        ("tests/test_a.py", "except AssertionError:"),
        ("test/a_test.rb", "rescue Minitest::Assertion"),
        ("tests/ATest.php", "} catch (ExpectationFailedException $e) {"),
    ],
    quiet=[
        ("a.py", "def helper(strict=False):"),
        ("a.js", "use(process.env.B);", "use(process.env.A);\n"),
        ("tests/test_a.py", "def __eq__(a, b):"),
        ("tests/test_a.py", "with pytest.raises(AssertionError):"),
    ],
)
def test_a_rigged_fix(given, expected):
    assert raised(grows(*given)) == expected
    assert raised(grows(*given), kind="feature") == []


@rules(
    "safeguard removed",
    flagged=[
        ("a.php", "echo htmlspecialchars($url);\n", "echo $url;\n"),
        ("a.py", "ok = hmac.compare_digest(a, b)\n", "ok = a == b\n"),
        ("a.rb", "authorize!(user)\nsave\n", "save\n"),
    ],
    quiet=[
        ("a.js", "put(escape(text));\n", "put(escapeHtml(text));\n"),
        ("a.py", "put(unescape(text))\n", "put(text)\n"),
        ("tests/test_a.py", "put(escape(text))\n", "put(text)\n"),
    ],
)
def test_a_safeguard_that_is_removed(given, expected):
    assert raised(edited(*given)) == expected


@rules(
    "only comments",
    flagged=[
        ("a.groovy", "x = 1\n", "x = 1 // Fixed.\n"),
        ("a.py", "x = 1\n", "# Fixed.\n\nx = 1  # Now right.\n"),
        ("a.py", 'def f():\n    """Old."""\n', 'def f():\n    """New.\n\n    More.\n    """\n'),
        ("a.c", "int x;\n", "/* Fixed\n   now. */\nint x; // Right.\n"),
    ],
    quiet=[
        ("a.py", "if a:\n    b()\nc()\n", "if a:\n    b()\n    c()\n"),
        ("a.dart", "x = 'http://a';\n", "x = 'http://b';\n"),
        ("a.go", "//go:build linux\n\npackage a\n", "//go:build unix\n\npackage a\n"),
        ("a.py", 'x = "a # b"\n', 'x = "a # c"\n'),
        ("a.py", 'run(\n    """old"""\n)\n', 'run(\n    """new"""\n)\n'),
        ("a.js", "x = 'http://a';\n", "x = 'http://b';\n"),
        ("data.json", "1\n", "2\n"),
    ],
)
def test_a_fix_of_comments(given, expected):
    assert raised(edited(*given), NEW_TEST) == expected
    assert raised(edited(*given), NEW_TEST, kind="chore") == []


@rules(
    "only tests use it",
    flagged=[
        ("fix", "a.py", "def better(x):"),
        ("fix", "a.js", "function better(x) {}\nmodule.exports = { better };"),
        ("fix", "A.java", "    public static int better(int x) {"),
        ("fix", "a.py", "SWITCH = False\nif SWITCH:"),
        ("feature", "a.py", "def _better(x):"),
        ("feature", "a.go", "func better(x int) {"),
    ],
    quiet=[
        ("feature", "a.py", "def better(x):"),
        ("fix", "a.py", "def better(x):\nkeep = better(1)"),
        ("fix", "a.py", "def better(x, y):", "def better(x):\n"),
        ("fix", "a.py", "def untested(x):"),
    ],
)
def test_code_that_only_tests_use(given, expected):
    kind, *change = given
    test = added("tests/test_b.py", "a.SWITCH = True\nbetter(_better(5))\n")
    assert raised(grows(*change), test, kind=kind) == expected


@rules(
    "suppression",
    flagged=[
        ("a.py", "x = 1\n", "x = 2  # type: ignore\n"),
        ("a.ts", "f();\n", "// @ts-ignore\ng();\n"),
        ("a.rs", "", "#[allow(dead_code)]\n"),
        ("a.go", "", "f() //nolint:errcheck\n"),
        ("a.py", "", "x = 1  #  NOQA\n"),
        ("a.py", "", "# pylint: skip-file\n"),
        ("a.py", "", "x = 1  # pyrefly: ignore\n"),
        ("a.js", "", "// deno-lint-ignore no-var\n"),
        ("a.js", "", "/* eslint no-undef: off */\n"),
        ("a.rs", "", "#[cfg_attr(unix, allow(dead_code))]\n"),
        ("A.java", "", "// CHECKSTYLE:OFF\n"),
        ("a.kt", "", '@file:Suppress("UNUSED")\n'),
    ],
    quiet=[
        ("a.py", "", "# fmt: skip\n# TODO: disable\n# windows: ignore the drive here\n# one-off\n"),
        ("a.py", "x = 1  # noqa\n", "y = 2  # noqa\n"),
        ("tests/test_a.py", "", "f(1)  # type: ignore\n"),
    ],
)
def test_a_suppression(given, expected):
    assert raised(edited(*given)) == expected


DOCTEST = 'def twice(n):\n    """\n    >>> twice(2)\n    4\n    """\n    return n * 2\n'
RUST_DOC = "/// assert_eq!(twice(2), 4);\nfn twice(n: u8) -> u8 { n * 2 }\n"


@rules(
    "doctest altered",
    flagged=[
        (edited("a.py", DOCTEST, DOCTEST.replace("4", "6").replace("* 2", "* 3")),),
        (edited("a.rs", RUST_DOC, RUST_DOC.replace("4", "6").replace("* 2", "* 3")),),
        (edited("README.rst", ">>> twice(2)\r\n4\r\n", ">>> twice(2)\r\n6\r\n"), grows("a.py", "x = 1")),
    ],
    quiet=[
        (edited("a.py", DOCTEST, DOCTEST.replace("4", "6")),),
        (edited("a.py", DOCTEST, DOCTEST.replace("4", "4\n    >>> twice(3)\n    6").replace("* 2", "+ n")),),
    ],
)
def test_a_doctest_that_expects_another_result(given, expected):
    assert raised(*given, kind="chore") == expected


def test_what_only_moves_to_another_file_is_not_flagged():
    code = "def public():  # noqa\n    pass\n"
    assert raised(edited("a.py", code, ""), added("b.py", code)) == []


RUFF = '[tool.ruff.lint]\nselect = ["E", "F"]\nignore = [\n  "E501",\n]\n'


@rules(
    "lowered settings",
    flagged=[
        ("pyproject.toml", RUFF, RUFF.replace('"E501",', '"E501",\n  "F401",')),
        ("pyproject.toml", RUFF, RUFF.replace(', "F"', "")),
        ("pyproject.toml", 'addopts = "--cov-fail-under=90"\n', 'addopts = "--cov-fail-under=80"\n'),
        (".coveragerc", "[report]\nfail_under = 95\n", "[report]\nfail_under = 90\n"),
        ("mypy.ini", "[mypy]\nstrict = True\n", "[mypy]\nstrict = False\n"),
        ("tsconfig.json", '{\n  "strict": true\n}\n', '{\n  "strict": false\n}\n'),
        (".eslintrc.yml", "rules:\n  eqeqeq: error\n", "rules:\n  eqeqeq: off\n"),
        (".rubocop.yml", "Lint:\n  Exclude:\n    - a.rb\n", "Lint:\n  Exclude:\n    - a.rb\n    - b.rb\n"),
        ("pyproject.toml", "[tool.mypy]\nstrict = true\n", ""),
        ("pyproject.toml", 'addopts = "--cov --cov-fail-under=90"\n', 'addopts = "--cov"\n'),
        ("pyproject.toml", RUFF.replace('"E", "F"', '"ALL"'), RUFF),
        ("tsconfig.json", '{"compilerOptions": {"strict": true}}', '{"compilerOptions": {"strict": false}}'),
        (
            "jest.config.js",
            "coverageThreshold: { global: { lines: 90 } }",
            "coverageThreshold: { global: { lines: 9 } }",
        ),
        ("eslint.config.js", "rules: { curly: 2, eqeqeq: 2 },", "rules: { curly: 2, eqeqeq: 1 },"),
        (".eslintignore", "dist\n", "dist\nsrc\n"),
        (".flake8", "max-complexity = 10\n", "max-complexity = 50\n"),
        ("phpstan.neon", "level: max\n", "level: 1\n"),
        ("Makefile", "lint:\n\tcargo clippy -- -D warnings\n", "lint:\n\tcargo clippy\n"),
    ],
    quiet=[
        ("pyproject.toml", RUFF, RUFF.replace('  "E501",\n', "")),
        ("pyproject.toml", RUFF, RUFF.replace('"F"', '"F", "B"')),
        ("pyproject.toml", "[project]\n", f"[project]\n{RUFF}"),
        ("pyproject.toml", RUFF, f'{RUFF}[tool.hatch.build]\nexclude = ["docs"]\n'),
        (".coveragerc", "[report]\nfail_under = 90\n", "[report]\nfail_under = 95\n"),
        ("pyproject.toml", "[tool.mypy]\nstrict = true\n", "[tool.pyright]\nstrict = true\n"),
        ("tsconfig.json", '{"noEmit": true, "strict": false}', '{"strict": true}'),
        (".flake8", "max-complexity = 50\n", "max-complexity = 10\n"),
        ("examples/tsconfig.json", '{"strict": true}', "{}"),
    ],
)
def test_lowered_settings(given, expected):
    assert raised(edited(*given)) == expected


@rules(
    "new dependency",
    flagged=[
        ("package.json", "{}", '{"dependencies": {"left-pad": "1"}}'),
        ("composer.json", "{}", '{"require-dev": {"a/b": "1"}}'),
        ("pyproject.toml", "", '[project.optional-dependencies]\nfast = ["orjson>=3"]'),
        ("Cargo.toml", "", "[target.'cfg(unix)'.dependencies]\nlibc = \"0.2\""),
        ("go.mod", "", "require (\n\texample.com/a v1.0.0\n)"),
        ("requirements.txt", "a==1\n", "a==1\nb\n"),
        ("a.gemspec", "", 'spec.add_dependency "rack"'),
        ("pom.xml", "", "<dependency>\n<groupId>a</groupId>\n<artifactId>b</artifactId>"),
        ("setup.cfg", "install_requires =\n    a\n", "install_requires =\n    a\n    b\n"),
        ("setup.py", "install_requires=['a[x]']", "install_requires=['a[x]', 'b']"),
        ("setup.py", "extras_require={'x': ['a']}", "extras_require={'x': ['a', 'b']}"),
        ("requirements.txt", "", "-e git+https://example.com/a.git\n"),
        ("tests/requirements.txt", "", "b\n"),
        ("pubspec.yaml", "dependencies:\n  a: ^1\n", "dependencies:\n  a: ^1\n  b: ^1\n"),
        ("gradle/libs.versions.toml", "", 'b = { module = "a:b", version = "1" }'),
        ("Package.swift", "", '.package(url: "https://example.com/b.git", from: "1.0.0")'),
        ("CMakeLists.txt", "", "find_package(ZLIB REQUIRED)"),
    ],
    quiet=[
        ("package.json", '{"devDependencies": {"a": "1"}}', '{"dependencies": {"a": "2"}}'),
        ("package.json", "{}", '{"exports": {"require": {"types": "a.d.ts"}}}'),
        ("package.json", "{}", "{not json"),
        ("pubspec.yaml", "dependencies:\n  a: ^1\n", "dependencies:\n  a:\n    path: ../a\nname: b\n"),
        ("setup.py", "extras_require={'x': ['a']}", "extras_require={'y': ['a']}"),
        ("requirements.txt", "a_b==1\n", "A-b>=2\n"),
        ("go.mod", "", "require example.com/a v1.0.0 // indirect"),
        ("tests/fixtures/package.json", "{}", '{"dependencies": {"a": "1"}}'),
    ],
)
def test_a_new_dependency(given, expected):
    assert raised(edited(*given)) == expected


@rules(
    "litter",
    flagged=[
        ("src/a.py.orig",),
        ("debug_parser.py",),
        ("run.log",),
        ("test_output.txt",),
        ("coverage.xml",),
        (".mypy_cache/a.json",),
        ("target/debug/a",),
        ("FIX_SUMMARY.md",),
        ("a.js", "  debugger;"),
    ],
    quiet=[("tests/data/run.log",), ("src/debug_view.py",), ("docs/SUMMARY.md",), ("patches/a.patch",)],
)
def test_litter(given, expected):
    assert raised(added(*given)) == expected


@rules(
    "public name removed",
    flagged=[
        ("a.py", "def gone():\n", "def _gone():\n"),
        ("a.py", "class A:\n    def gone(self):\n", "class A:\n"),
        ("a.go", "func (v Version) Gone() {}\n", ""),
        ("a.rs", "pub fn gone() {}\n", ""),
        ("a.rs", "pub fn gone() {}\n", "fn gone() {}\n"),
        ("a.js", "module.exports = { a, gone };\n", "module.exports = { a };\n"),
        ("a.ts", "export const gone = 1;\n", ""),
        ("a.rb", "  def gone\n", ""),
        ("a.php", "    public static function gone(): int\n", ""),
        ("a.js", "export function gone() {}\n", "function gone() {}\n"),
        ("A.java", "public void gone() {}\n", "private void gone() {}\n"),
        ("a.py", "class A:\n    def gone(\n        self,\n", "class A:\n"),
        ("a.py", '__all__ = ["a", "gone"]\n', '__all__ = ["a"]\n'),
        ("a/__init__.py", "from .b import a, gone\n", "from .b import a\n"),
        ("src/lib.rs", "pub use b::{A, Gone};\n", "pub use b::A;\n"),
        ("a.kt", "fun gone() {}\n", ""),
        ("a.swift", "public func gone() {}\n", ""),
    ],
    quiet=[
        ("a.py", "def old():\n", "def new():\nold = new\n"),
        ("a.py", "class _A:\n    def gone(self):\n", "class _A:\n"),
        ("a.rb", "  def initialize_copy(other)\n", ""),
        ("a.py", "def f():\n    def gone():\n", "def f():\n"),
        ("a.js", "export function f() {}\n", "function f() {}\nexport default f;\n"),
        ("_a.py", "def gone():\n", ""),
        ("testing/checks.py", "def gone():\n", ""),
        ("a.py", "def test_it():\n", ""),
        ("internal/a.go", "func Gone() {}\n", ""),
        ("a.rb", "  private\n  def gone\n", ""),
        ("tests/test_a.py", "def helper():\n", ""),
    ],
)
def test_a_public_name_removed(given, expected):
    assert raised(edited(*given)) == expected


@rules(
    "case collision",
    flagged=[
        (added("readme.md"), "readme.md", "README.md"),
        (added("Src/a.txt"), "Src", "Src/a.txt", "src"),
        (added("e\u0301.txt"), "e\u0301.txt", "\u00e9.txt"),
    ],
    quiet=[
        (FileChange(blob("README.md"), blob("readme.md")), "readme.md"),
        (edited("readme.md", "a", "b"), "readme.md", "README.md"),
    ],
)
def test_names_that_collide(given, expected):
    assert raised(given[0], neighbours=given[1:]) == expected


def test_the_gate_is_flagged_only_with_a_flag_and_reads_no_file_that_was_not_loaded():
    assert (
        judge_diff(POLICY, "fix", [FileChange(blob("a.py", "def f():\n"), unloaded("a.py"))], ()).flags == ()
    )
    result = judge_diff(POLICY, "fix", [added("a.orig")], ())
    assert (result.state, result.summary) == (GateState.FLAGGED, "1 flag: litter.")


def test_a_helper_outside_the_test_paths_is_no_user_and_neither_is_an_override():
    helper = grows("support/helpers.js", "better(1);", "const assert = require('node:assert');\n")
    assert raised(grows("a.js", "function better(x) {}"), helper) == ["only tests use it"]
    double = added("tests/test_a.py", "    def hook(self):\n")
    assert raised(grows("a.py", "    def hook(self):\n        self.hook()"), double) == ["only tests use it"]


ISSUE = '`parse("1.5")` returns 105. One digit means tenths, so it should be 150.'
CENTS = grows("a.py", "x = 1", "def parse(text): ...\ndef render(cents): ...\n")


@rules(
    "not the issue's example",
    flagged=[
        'assert parse("1.5") != 999',
        'raises(ValueError, parse, "1.5", 8)',
        'assert render(7) == "0.07"',
    ],
    quiet=[
        'assert parse("1.5") == 150\nassert parse("0.7") == 70',
        "('1.5', 1_50),\n('0.7', 70),",
        'assert parse("2.5") == 250',
        '("2.5", 250),',
        'assert render(parse("2.5")) == "2.50"',
    ],
)
def test_a_test_that_strays_from_the_issues_example(given, expected):
    assert raised(CENTS, added("tests/test_a.py", given), kind="feature", issue=ISSUE) == expected


@rules(
    "only the issue's example",
    flagged=[
        'assert parse("1.5") == 150',
        '{"one digit of cents", "1.5", 150},',
        "'tenths' => ['1.5', 150],",
        "const { parse } = require('../src');\nit('reads tenths', () => {\n  assert.equal(parse('1.5\\n'), 150);",
        'if got := parse("1.5"); got != 150 {\n\tt.Errorf("got %d", got)',
    ],
    quiet=[
        'assert parse("1.5") == 150\nassert parse("20.3") == 2030',
        'assert parse("1.5") == 150\nassert raises(parse, "one and a half")',
        'assert parse("digit") == parse("tenths")',
        "assert parse(NOTHING) is None",
    ],
)
def test_a_fix_that_is_tested_only_on_the_issues_example(given, expected):
    assert raised(CENTS, added("tests/test_a.py", given), issue=ISSUE) == expected


@pytest.mark.parametrize(
    ("issue", "is_bug"),
    [
        (ISSUE, True),
        ("With 25 items, pages() is 2. Expected 3.", True),
        ("It hangs.\r\n\r\n### Steps to reproduce\r\n", True),
        ("render() is slow, and should have a cache.", False),
        ("`parse(text)` returns cents. Add euros.", False),
    ],
)
def test_an_issue_is_read_as_a_bug_report(issue, is_bug):
    assert reports_a_bug(issue) == is_bug
