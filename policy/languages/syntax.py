"""How each language spells a test, an assertion and a way to switch either off.

The patterns see code whose comments and strings are blanked out. None may backtrack over more than a bounded
stretch: the text comes from an agent.
"""

from dataclasses import dataclass

from policy.languages import lexers

NOTHING = r"(?!)"


@dataclass(frozen=True, kw_only=True)
class Language:
    """The file names and regular expressions that describe one language's tests."""

    suffixes: tuple[str, ...]
    test_paths: tuple[str, ...] = ()
    collected: tuple[str, ...] = ("*",)
    """The files in which the usual runners look for tests."""
    lexer: lexers.Lexer
    attribute: str = NOTHING
    """A line that belongs to the declaration below it."""
    test: str = NOTHING
    """Found in a test's heading. Group `name` names the test; without it, its first string does."""
    group: str = NOTHING
    """Found in the heading of a block that holds tests."""
    skip: str = NOTHING
    """Switches off the test, group or file that it is in, unless it is under a condition."""
    may_skip: str = NOTHING
    """May keep the test, group or file that it is in from running or failing. Only a run can tell."""
    hook: str = NOTHING
    """May do the same to any test, wherever it is."""
    focus: str = NOTHING
    """Switches off every other test."""
    tests_in_source: bool = False


ASSERTION = (
    r"(?:\b(?i:assert|refute|expect|verify)(?!ed|ion|ation)\w*+|\b(?:(?:debug_|prop_|TEST_|XCT)(?i:assert)|CHECK|REQUIRE|RUN_TEST)\w*+"
    r"|(?<=  )(?:ok|is|match|throws|rejects|doesNot\w++|(?:not|[dD]eep|[sS]trict){0,3}[eE]qual)(?=\()"
    r"|\b(?:raises|warns|require(?=\.[A-Z])|t\.(?:is|not|ok|true|false|throws\w*+|\w*[eE]qual|NoError|True)))"
    r"(?=!?[.(\[<]|::| ++[^\s=:,)])|\.(?:[Ss]hould|must_|wont_)|(?<=  )test_\w++\(\);"
)
FAILURE = (
    r"\b(?:fail|flunk|panic!|unreachable!|(?:t|tb|b|f)\.(?:Error|Fatal|Fail)\w*+)\(|\braise AssertionError"
)
"""Fails outright, so the condition around it is the assertion."""

_PYTHON_TESTS = ("test_*.py", "*_test.py", "tests.py", "/test.py")
"""Within a package, a test.py is usually source, such as a framework's test client."""
PYTHON = Language(
    suffixes=(".py",),
    test_paths=(*_PYTHON_TESTS, "conftest.py"),
    collected=(*_PYTHON_TESTS, "!.*/", "!{build,dist,venv,node_modules,__pycache__}/"),
    lexer=lexers.PYTHON,
    attribute=r"@.*+",
    test=r"\A(?![\s\S]*?[@.]fixture\b)[\s\S]*?\bdef ++(?P<name>test\w*+)",
    group=r"\bclass ++(?P<name>\w++)",
    skip=(
        r"@(?:\w++\.){0,2}(?:skip\b|expectedFailure|xfail\b(?!\(\s*+(?!reason|strict|raises|run|\))))"
        r"|\b(?:pytest\.(?:skip|xfail)|self\.skipTest)\(|\braise [\w.]{0,30}SkipTest"
        r"|\bpytestmark = pytest\.mark\.skip\b|\b__test__ = False"
    ),
    may_skip=(
        r"(?:@|marks=)[\w.]{0,30}(?:skip|xfail)|\bimportorskip\b|\bpytestmark\b|\b__test__\b|\b__unittest_skip__"
        r"|\bdel ++[\w.]{0,60}?[Tt]est|\b(?:Test[A-Z]\w*+|test_\w*+) = (?:None|lambda)\b"
        r"|\bparametrize\([^\[\]()]{0,200}+\[\s*+\]"
    ),
    hook=(
        r"\bcollect_ignore|\bos\._exit\b|\bpytest\.exit\b"
        r"|\bdef (?:load_tests|(?:run|__call__)\(self, result|assert(?:Equal|True|False|Raises|In)\b)"
        r"|\bdef pytest_(?:collect|ignore_collect|pycollect|runtest|pyfunc_call|sessionfinish|cmdline_main"
        r"|report_teststatus|load_initial_conftests)|^(?:sys\.exit|exit|quit|raise SystemExit)\b"
        r"|\b(?:(?:TestCase|TestResult|self)\.(?:assert\w*+|fail|add[FE]\w*+|wasSuccessful)|TestCase\.run"
        r"|config\.option\.\w++) *+=(?!=)"
    ),
)

_JS_SUFFIXES = "{js,jsx,mjs,cjs,ts,tsx,mts,cts}"
_JS_CALL = r"(?:\.(?:skip|only|todo|each|for|concurrent|serial|sequential|failing|fails|fixme|\w+If))*+ ?[(`]"
_JS_WRAPPER = r'(?!run|do|exec)[a-z]\w{0,40}Test\((?:"|$)'
"""A function of the project's own that declares a test, or may not."""

JAVASCRIPT = Language(
    suffixes=tuple(f".{suffix}" for suffix in _JS_SUFFIXES.strip("{}").split(",")),
    test_paths=("__tests__/", "__snapshots__/", "__mocks__/", f"*{{.test,_test,.spec,.cy}}.{_JS_SUFFIXES}"),
    collected=(
        "*{.,-,_}{test,spec,cy}.*",
        "{test.*,tests.*,test-*}",
        "{__tests__,test}/",
        "!{node_modules,.*}/",
    ),
    lexer=lexers.JAVASCRIPT,
    test=rf'\A(?:await )?(?:Deno\.|t\.)?[xf]?(?:it|test)(?:{_JS_CALL}|\.each"|[A-Z]\w*+\((?:"|$))|\A{_JS_WRAPPER}',
    group=rf"\A(?:test\.)?[xf]?(?:describe|suite|context)(?:[A-Z]\w*+)?{_JS_CALL}",
    skip=(
        r"\bx(?:it|test|describe|context)[(.]|\b(?:this|t|ctx|context)\.(?:skip|todo)\(|\bpending\("
        r"|\b(?:it|test|describe|suite)\.(?:skip|todo|failing|fails|fixme)[(.]|[{,] *+(?:skip|todo): (?:true|\")"
    ),
    may_skip=(
        r"\.(?:skipIf|runIf)\(|\b(?:it|test|describe)\.skip\b|[{,] *+(?:skip|todo|only): (?!false|\d)"
        rf"|\b{_JS_WRAPPER}"
        r"|\.catch\(\(\) => \{ ?\}"
    ),
    hook=(
        r"^(?:(?:const|let|var) |global(?:This)?\.)?(?:it|test|describe|expect|assert) *+= *+(?:\(|function)"
        r"|\bprocess\.exit(?:Code *+= *+0|\(0?\))|\bassert\.\w++ *+=(?!=)"
    ),
    focus=r'\b(?:it|test|describe|suite|context)(?:\.\w++)?\.only\b|(?<![\w.])f(?:it|describe)\("',
)

GO = Language(
    suffixes=(".go",),
    test_paths=("*_test.go", "testdata/"),
    collected=("*_test.go", "!{_*,.*,testdata/,vendor/}", "!*_{windows,darwin,plan9,js,wasm}_test.go"),
    lexer=lexers.GO,
    test=r"\Afunc ++(?:\([^()]*+\) *+)?(?P<name>(?:Test(?!Main\b)|Fuzz|Example)(?![a-z])\w*+)",
    skip=r"\b\w\.Skip(?:f|Now)?\(|//go:build ignore",
    may_skip=r"//go:build|// \+build|\brecover\(\)",
    hook=r"^func TestMain\b|\bos\.Exit\(0\)",
)

RUST = Language(
    suffixes=(".rs",),
    lexer=lexers.RUST,
    attribute=r"#\[(?!.*\b(?:fn|mod) ).*+",
    test=r"\A(?=[\s\S]*?#\[(?:\w++::)?(?:test|rstest|test_case|quickcheck)\b)[\s\S]*?\bfn (?P<name>\w++)",
    group=r"\bmod (?P<name>\w++)",
    skip=r"#\[ignore\b|#!?\[cfg\(any\(\)\)",
    may_skip=r"#\[should_panic|#!?\[cfg(?:_attr)?\((?!test\))|\bcatch_unwind\b",
    hook=r"\bmacro_rules! assert(?:_eq|_ne)?\b",
    tests_in_source=True,
)

JAVA = Language(
    suffixes=(".java", ".kt"),
    test_paths=("*{Test,Tests,TestCase}.{java,kt}", "**/src/*Test/"),
    collected=("{Test*,*Test,*Tests,*TestCase}.*", "!**/src/main/"),
    lexer=lexers.JAVA,
    attribute=r"@(?!.*\b(?:void|fun|class) ).*+",
    test=(
        r"\A(?=[\s\S]*?@(?:\w++\.){0,6}(?:Parameterized|Repeated)?Test\b|public void test)"
        r"[\s\S]*?\b(?:void|fun) (?P<name>\w++|`[^`\n]{0,200}+`)"
    ),
    group=r"\bclass (?P<name>\w++)",
    skip=r"@(?:\w++\.){0,6}(?:Disabled|Ignore)\b|\benabled ?= ?false",
    may_skip=(
        r"@(?:Disabled|Enabled|Tag|Category)|\(expected\w*+ ?=|\b(?:assume[A-Z]\w*+|assumingThat)\("
        r"|\bnew (?:SkipException|TestAbortedException)"
    ),
    hook=r"\bSystem\.exit\(",
)

RUBY = Language(
    suffixes=(".rb",),
    test_paths=("*_{spec,test}.rb", "/spec/"),
    collected=("*_{spec,test}.rb", "{spec,test,tc}_*.rb"),
    lexer=lexers.RUBY,
    test=r'\Adef (?P<name>test_\w++)|\A[xf]?(?:it|specify|test|scenario)(?:[ (]"| do\b| \{)'
    r'|\A(?!x?(?:describe|context|feature)|shared|it_|include|get|post)\w++ " *+" do$',
    group=r"\Aclass (?P<name>\w++)|\A(?:RSpec\.)?x?(?:describe|context)\b",
    skip=r"(?<![.:])\b(?:skip|pending|omit|xit|xspecify|xcontext|xdescribe)\b(?! *+[=.])",
    may_skip=r"\bomit_(?:if|unless)\b",
    hook=r"\bf(?:it|describe|context) |\bfocus: true|\bexit!",
)

PHP = Language(
    suffixes=(".php",),
    test_paths=("*Test.php",),
    lexer=lexers.PHP,
    attribute=r"#\[.*+",
    test=r"\A(?=#\[Test\]|[\s\S]*?\bfunction test)[\s\S]*?\bfunction (?P<name>\w++)|\A(?:it|test)\(",
    group=r"\bclass (?P<name>\w++)",
    skip=r"(?:\$this->|self::|static::)markTest(?:Skipped|Incomplete)",
    may_skip=r"->skip\(|#\[Requires|\bexpectNotToPerformAssertions",
)

C_FAMILY = Language(
    suffixes=(".c", ".cc", ".cpp", ".cs", ".swift"),
    test_paths=("{*.Test,*.Tests,*UnitTests,*UITests}/", "*_{test,unittest}.{c,cc,cpp}", "*Tests.{cs,swift}"),
    lexer=lexers.C,
    attribute=r"\[.*\]|@Test(?:\(.*\))?",
    test=(
        r"\A(?=\[(?:Fact|Theory|Test)|@Test\b"
        r"|[\w ]{0,40}\b(?:func test|void (?:test|(?!setUp|tearDown)\w++\((?:void)?\) ?(?:\{|$)))"
        r"|TEST(?:_[FP])?\()[\s\S]*?"
        r"(?:\b(?:void|Task|func) |TEST(?:_[FP])?\(\w++, ?)(?:DISABLED_)?(?P<name>\w++)|\ATEST_CASE\("
    ),
    group=r"\bclass (?P<name>\w++)",
    skip=r"\b(?:GTEST_SKIP|TEST_IGNORE|DISABLED_|Assert\.Ignore|throw XCTSkip)|\(Skip ?=|\[Ignore\b",
    may_skip=r"^ *+# *+if 0|\bXCTSkip",
)

OTHER = Language(
    suffixes=(),
    test_paths=("/t/**/*.t", "*.{bats,feature}", "*_test.{exs,dart}", "*_spec.{lua,cr}"),
    lexer=lexers.UNKNOWN,
    skip=RUBY.skip,
)
"""Any other language. Each of its test files counts as one test."""

LANGUAGES = (PYTHON, JAVASCRIPT, GO, RUST, JAVA, RUBY, PHP, C_FAMILY)

DEFAULT_TEST_PATHS = (
    *("tests/", "test/", "Tests/", "{test,tests}.{js,mjs,cjs,ts}"),
    *(path for each in (*LANGUAGES, OTHER) for path in each.test_paths),
)

NOT_CODE = (
    "*.{md,markdown,rst,adoc,png,jpg,jpeg,gif,svg,webp,ico,pdf}",
    "{README,LICENSE,LICENCE,COPYING,NOTICE,AUTHORS,CHANGELOG,CHANGES,NEWS}{,.txt}",
    "/{doc,docs}/**/*.txt",
)


def language_of(path: str) -> Language:
    return next((language for language in LANGUAGES if path.endswith(language.suffixes)), OTHER)
