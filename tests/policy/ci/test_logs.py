import re
import tracemalloc

import pytest

from policy.ci.logs import LogCutter, LogExcerpt, cut_output
from policy.text.redaction import Redactor
from tests.policy.text.fake_keys import TOKENS
from tests.support.shared import shared_data

TIME = "2026-07-29T18:08:09.3849214Z"
FAILURE = "FAILED tests/test_names.py::test_empty - assert 1 == 2"


def cut(log, size=1 << 20, **options):
    data = log.encode() if isinstance(log, str) else log
    cutter = LogCutter(**options)
    for start in range(0, len(data), size):
        cutter.feed(data[start : start + size])
    return cutter.finish()


def step(script, output="", failed=True):
    lines = [
        f"##[group]Run {script.splitlines()[0]}",
        *(f"\x1b[36;1m{s}\x1b[0m" for s in script.splitlines()),
    ]
    lines += ["shell: /usr/bin/bash -e {0}", "env:", "  CI: true", "##[endgroup]", *output.splitlines()]
    lines += ["##[error]Process completed with exit code 1."] * failed
    return "".join(f"{TIME} {line}\r\n" for line in lines)


@pytest.mark.parametrize(
    ("name", "key_line", "cause"),
    [
        ("pytest-failure", 31, "code"),
        ("compile-error", 31, "code"),
        ("lint-failure", 194, "code"),
        ("timeout", 31, "code"),
        ("runner-shutdown", 15, "runner"),
        ("action-download-failure", 19, "runner"),
    ],
)
def test_a_real_log_keeps_its_key_line(name, key_line, cause):
    log = (shared_data("ci-logs") / f"github-actions.{name}.log").read_bytes()
    key = re.sub(r"\x1b\[[\d;]*m", "", log.decode().split("\n")[key_line - 1].split(" ", 1)[1]).strip()
    excerpt = cut(log)
    assert key in excerpt.text
    assert len(excerpt.text) < 6000
    assert excerpt.cause == cause
    assert (excerpt.fingerprint is None) == (cause == "runner")
    assert cut(log, size=7) == excerpt


def test_only_the_failing_step_is_shown_with_its_whole_script():
    log = (
        step("npm ci", "error: harmless", False)
        + step("cd app\npytest -q", FAILURE)
        + step("rm x", "", False)
    )
    excerpt = cut("\ufeff" + log)
    assert excerpt.text == f"Run cd app\n{FAILURE}\n##[error]Process completed with exit code 1."
    assert excerpt.command == "cd app\npytest -q"


def test_a_gitlab_trace_loses_its_prefixes_sections_and_clean_up():
    lines = [
        "00O section_start:1:step_script\r\x1b[0KExecuting",
        "01O \x1b[32;1m$ pip install .\x1b[0;m",
        "01O \x1b[32;1m$ pytest -q\x1b[0;m",
        "01O 10%\r100%",
        f"01E {FAILURE[:20]}",
        f"01E+{FAILURE[20:]}",
        "00O section_end:2:step_script\r\x1b[0Ksection_start:2:after_script\r\x1b[0KRunning after_script",
        "01O \x1b[32;1m$ ./clean\x1b[0;m",
        "00O section_end:3:after_script\r\x1b[0K",
        "00O \x1b[31;1mERROR: Job failed: exit code 1\x1b[0;m",
    ]
    excerpt = cut("".join(f"{TIME} {line}\n" for line in lines))
    assert excerpt.text == f"$ pytest -q\n100%\n{FAILURE}\nERROR: Job failed: exit code 1"
    assert (excerpt.cause, excerpt.command) == ("code", "pytest -q")


def test_a_gitea_log_names_its_command():
    lines = ["::group::Run go test", "go test", "shell: bash", "::endgroup::", "--- FAIL: TestA (0.01s)"]
    excerpt = cut("".join(f"{TIME} {line}\n" for line in [*lines, "  ❌  Failure - Main go test"]))
    assert "--- FAIL: TestA" in excerpt.text
    assert excerpt.command == "go test"


@pytest.mark.parametrize(
    ("log", "cause"),
    [
        ("ERROR: Job failed (system failure): pod was evicted", "runner"),
        (step("npm ci", "npm error code ECONNRESET"), "runner"),
        (step("git fetch", "fatal: unable to access 'x': Could not resolve host: x"), "runner"),
        (step("actions/checkout@v4", "fatal: could not read Username"), "runner"),
        (step("actions/checkout@v4", "error: invalid path 'aux.py'"), "code"),
        ("Getting source from Git repository\nfatal: bad object\nERROR: Job failed: exit code 1", "runner"),
        (
            "Getting source from Git repository\n$ make\nfatal: bad object\nERROR: Job failed: exit code 1",
            "code",
        ),
        (step("pytest", f"Could not resolve host: x\n{FAILURE}"), "code"),
        (step("pip install nope", "ERROR: No matching distribution found for nope"), "code"),
        (step("make", "The runner has received a shutdown signal"), "code"),
    ],
)
def test_only_the_machine_s_own_trouble_is_blamed_on_the_runner(log, cause):
    assert cut(log).cause == cause


@pytest.mark.parametrize("log", ["", f"\ufeff{TIME} \r\n\x1b[0m\n"])
def test_an_empty_log_has_no_fingerprint(log):
    assert cut(log) == LogExcerpt("", None, "empty", None)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (
            f"{FAILURE}\n== 1 failed, 3 passed in 0.31s ==",
            f"{FAILURE}\n= 1 failed, 4 passed in 72.1s (0:01:12) =",
        ),
        ("/home/a/src/x.c:12:3: error: no y", "/builds/b/x.c:40:1: error: no y"),
        ("src/a.ts(3,1): error TS2304: no y", "C:\\w\\a.ts(9,2): error TS2304: no y"),
        ("--- FAIL: TestA (0.01s)\n--- FAIL: TestB (1s)", "--- FAIL: TestB (2s)\n--- FAIL: TestA (3.20s)"),
        ("OSError: /tmp/a1b <X at 0x7f00aa11> 10:00:01", "OSError: /tmp/zz9 <X at 0x7fbb2200> 11:30:59"),
    ],
)
def test_the_same_failure_has_the_same_fingerprint(first, second):
    assert cut(first).fingerprint == cut(second).fingerprint is not None


def test_other_failures_and_partial_progress_have_other_fingerprints():
    lint = "a.py:1:1: E501 Line too long\n"
    logs = [FAILURE, FAILURE.replace("empty", "long"), FAILURE.replace("1 ==", "3 =="), lint, lint * 2]
    logs += [f"{FAILURE}\nFAILED b.py::test_b", "no rule for x", "no rule for y"]
    logs += [f"FAIL: test_a (m.T)\nAssertionError: {got} != 2" for got in (0, 1)]
    assert len({cut(step("make", log)).fingerprint for log in logs}) == len(logs)


@pytest.mark.parametrize(
    "filler", [f"{TIME} compiled one more file\n", "x"], ids=["lines", "one endless line"]
)
def test_200_megabytes_are_cut_in_bounded_memory(filler):
    chunk = filler.encode() * (1_000_000 // len(filler))
    cutter = LogCutter()
    tracemalloc.start()
    cutter.feed(step("make all", failed=False).encode())
    for megabyte in range(200):
        cutter.feed(chunk + f"\n{FAILURE}\n".encode() * (megabyte == 100))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    cutter.feed(b"\n##[error]Process completed with exit code 2.\n")
    excerpt = cutter.finish()
    assert peak < 5_000_000
    assert FAILURE in excerpt.text
    assert len(excerpt.text) < 6000
    assert excerpt.command == "make all"


def test_a_noisy_step_after_the_failure_does_not_push_it_out():
    noise = step("upload", "ERROR: could not upload one more file\n" * 30_000, False)
    excerpt = cut(noise + step("pytest", FAILURE) + noise)
    assert FAILURE in excerpt.text
    assert "upload" not in excerpt.text
    assert excerpt.command == "pytest"


def test_secrets_go_before_a_line_is_shortened():
    log = "error: " + "x " * 185 + TOKENS["installation"] + " y" * 20
    assert "ghs_" not in cut(log, redact=Redactor(list)).text


def test_short_output_is_kept_whole():
    assert cut_output("a\r\n\r\n\x1b[31mb\x1b[0m\n") == "a\n\nb"


def test_long_output_keeps_the_failing_tests_and_the_summary():
    names = [f"FAILED tests/test_a.py::test_{n}" for n in range(40)]
    traces = [f"E   ValueError: case {n}\n" + "    a frame\n" * 50 for n in range(40)]
    output = cut_output("\n".join([*traces, *names, "40 failed, 2 passed in 1s", *["coverage row"] * 900]))
    assert len(output) <= 6000
    assert {*names, "40 failed, 2 passed in 1s", "E   ValueError: case 0", "[…]"} <= set(output.split("\n"))
