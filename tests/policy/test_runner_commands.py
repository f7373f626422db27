import json

import pytest

from policy.languages.runner_commands import MAX_FILES, narrow_command, select_tests
from policy.languages.test_ids import file_of, name_of

PYTHON = ["tests/test_a.py", "tests/conftest.py", "tests/data/x.json"]


@pytest.mark.parametrize(
    ("command", "paths", "expected"),
    [
        ("pytest", PYTHON, "pytest tests/test_a.py"),
        (".venv/bin/python -m pytest -q tests/", PYTHON, ".venv/bin/python -m pytest -q tests/test_a.py"),
        (
            "make gen && uv run pytest --rootdir . -k 'not slow'",
            PYTHON,
            "make gen && uv run pytest --rootdir . -k 'not slow' tests/test_a.py",
        ),
        ("pytest", ["tests/test_$(x) y.py"], "pytest 'tests/test_$(x) y.py'"),
        ("pytest", ["-p/test_a.py"], None),
        ("pytest", ["tests/conftest.py"], None),
        ("pytest", [f"test_{n}.py" for n in range(MAX_FILES + 1)], None),
        ('PATH="$PWD/bin:$PATH" pytest', PYTHON, 'PATH="$PWD/bin:$PATH" pytest tests/test_a.py'),
        ("pytest $(cat options)", PYTHON, None),
        ("pytest | tee log", PYTHON, None),
        ("pytest # all of them", PYTHON, None),
        ("pytest && echo done", PYTHON, None),
        ("pytest -k 'a; b'", PYTHON, None),
        ("cd api && pytest", ["api/tests/test_a.py", "web/test_b.py"], "cd api && pytest tests/test_a.py"),
        ("cd $HOME && pytest", PYTHON, None),
        ("python3 -m unittest", PYTHON, "python3 -m unittest discover -p test_a.py"),
        (
            "python3 -m unittest discover -s tests",
            PYTHON,
            "python3 -m unittest discover -s tests -p test_a.py",
        ),
        ("python3 -m unittest tests.test_b", PYTHON, None),
        ("go test -race ./...", ["a_test.go", "x/y/b_test.go"], "go test -race ./ ./x/y"),
        ("go test ./one", ["one/a_test.go"], None),
        ("cargo test --locked", ["tests/it.rs", "tests/common/mod.rs"], "cargo test --test=it --locked"),
        ("node --test", ["test/a.js"], "node --test test/a.js"),
        ("bundle exec rspec spec", ["spec/a_spec.rb"], "bundle exec rspec spec/a_spec.rb"),
        ("vendor/bin/phpunit", ["tests/ATest.php"], "vendor/bin/phpunit tests/ATest.php"),
        ("phpunit", ["t/ATest.php", "t/BTest.php"], "phpunit --filter '/(ATest|BTest)::/'"),
        ("./gradlew test", ["src/test/java/a/BTest.java"], "./gradlew test --tests BTest"),
        ("make test", PYTHON, None),
    ],
)
def test_a_known_runner_is_given_the_changed_test_files(command, paths, expected):
    assert narrow_command(command, paths) == expected


@pytest.mark.parametrize(
    ("command", "script", "expected"),
    [
        ("npm test", "jest  --ci", "npm test -- test/a.js"),
        ("pnpm run test", "eslint . && vitest run", "pnpm run test test/a.js"),
        ("npm test", "mocha test/", None),
        ("npm test", "jest && tsd", None),
        ("npm test", "npm run test", None),
        ("npm test", None, None),
    ],
)
def test_a_package_script_is_narrowed_only_by_adding_to_its_end(command, script, expected):
    assert (
        narrow_command(
            command, ["test/a.js"], {"package.json": json.dumps({"scripts": {"test": script}}).encode()}
        )
        == expected
    )


@pytest.mark.parametrize(
    ("command", "tests", "added"),
    [
        ("cd api && pytest", ["api/t/test_a.py::A::test_b[x y] #2"], "t/test_a.py::A::test_b"),
        ("pytest", ["test_a.py", "test_b.py::test_$(x)"], "test_a.py 'test_b.py::test_$(x)'"),
        ("pytest", ["-p.py::a"], None),
        ("pytest", ["a > b"], None),
        ("pytest", [], None),
        ("go test .", ["a.com/b > TestA/case", "a.com/b > TestB"], "-run '^(TestA|TestB)$'"),
        ("python -m unittest", ["t/test_a.py::A::test_b"], "discover -p test_a.py -k '*A.test_b'"),
        ("python -m unittest t.test_a", ["t/test_a.py::A::test_b"], "-k '*A.test_b'"),
        ("cargo test", ["calc/calc > tests::a"], "-- --exact tests::a"),
        ("cargo test", ["calc/doc > src/lib.rs - add"], None),
        ("jest", ["a.test.js::b > c", "a.test.js::d"], "a.test.js"),
        ("jest", ["b > c"], None),
        (
            "mocha t/",
            ["t/a.js::res > .send($(x)) > é", "t/b.js::it's"],
            r"--grep '^\W*(it\W+s|res\W+send\W+x)'",
        ),
        ("mocha --grep slow -i", ["t/a.js::a > b"], "t/a.js"),
        ("mocha", ["t/a.js"], "t/a.js"),
        (
            "mvn test",
            ["a.BTest$C > d"],
            "-Dtest=a.BTest -Dsurefire.failIfNoSpecifiedTests=false -DfailIfNoTests=false",
        ),
        ("ctest", ["a+b"], r"-R '^(a\+b)$'"),
        ("make test", ["test_a.py::test_b"], None),
    ],
)
def test_a_known_runner_is_given_the_selected_tests(command, tests, added):
    assert select_tests(command, tests) == (added and f"{command} {added}")


@pytest.mark.parametrize(
    ("test", "file", "name"),
    [
        ("t/a b.py::A::b[c.py::d > e]", "t/a b.py", "A::b[c.py::d > e]"),
        ("t/a.test.ts #2", "t/a.test.ts", ""),
        ("a.com/nats.go > TestA", None, "TestA"),
        ("a.com/nats.go", None, ""),
        ("calc/doc > src/lib.rs - a::b", None, "src/lib.rs - a::b"),
    ],
)
def test_an_id_tells_its_file_where_the_report_did(test, file, name):
    assert (file_of(test), name_of(test)) == (file, name)
