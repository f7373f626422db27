"""What the manual and `config/` show must be what the program takes."""

import json
import re
import runpy
import shlex
import subprocess
import sys
import tomllib
from contextlib import redirect_stdout
from io import StringIO
from pathlib import Path

import jsonschema_rs
import pytest
from markdown_it import MarkdownIt

from controller.cli import app
from controller.settings import Settings
from policy.config.keys import POLICY_FILE, Policy
from policy.config.policy_file import effective_policy

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
CONFIG = sorted(path for path in ROOT.glob("config/**/*") if path.is_file() and path.suffix != ".json")
# The program is the first word, but for a prompt, variables, a path or a command that runs another.
COMMAND = re.compile(
    r"^(?:\$ |# +|ExecStart=)?(?:\w+=\S* |sudo (?:-\w+ \S+ )*|systemd-run .*=yes |uv run |docker compose .* exec \S+ )*"
    r"(?:\S*/|docker compose .* run --rm )?mergewright +(.*)"
)


def tokens(page):
    blocks = MarkdownIt().enable("table").parse(page.read_text())
    return [token for block in blocks for token in (block, *(block.children or ()))]


def toml_examples():
    for page in PAGES:
        for token in tokens(page):
            if token.info.strip() == "toml":
                yield pytest.param(token.content.replace("…", "dummy"), id=f"{page.name}:{token.map[0] + 1}")
    for path in CONFIG:
        if path.suffix == ".toml":
            yield pytest.param(text := path.read_text(), id=path.name)
            if path.parent.name == "config":
                yield pytest.param(
                    re.sub(r"(?m)^# (?=\[+\w|\w+ = )", "", text), id=f"{path.name}, uncommented"
                )


def command_lines():
    """In running text, a command may be named without the arguments that it needs."""
    for page in PAGES:
        for token in tokens(page):
            if token.type == "code_inline" or token.info.strip() in ("sh", "bash", "console"):
                lines = token.content.replace("\\\n", " ").splitlines()
                yield from ((page.name, line, token.type == "fence") for line in lines)
    for path in CONFIG:
        yield from ((path.name, line, True) for line in path.read_text().splitlines())
        yield from ((path.name, line, False) for line in re.findall("`(.+?)`", path.read_text()))


def words_of(line):
    lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    words = list(lexer)
    return words[: next((at for at, word in enumerate(words) if word[:1] in tuple("<>|&;")), len(words))]


def schema(name):
    return jsonschema_rs.validator_for(json.loads((ROOT / "config/schemas" / name).read_text()))


@pytest.mark.parametrize("text", list(toml_examples()))
def test_a_toml_example_loads_and_fits_its_schema(operator, text):
    values = tomllib.loads(text)
    if set(values) & set(Settings.model_fields):
        operator.writes(text)
        assert set(values) <= operator.settings.model_fields_set
        schema("mergewright.schema.json").validate(values)
    else:
        effective_policy(Policy(), {POLICY_FILE: text.encode()}, [])
        schema("policy.schema.json").validate(values)


def test_every_command_line_that_is_shown_parses():
    shown = [
        (where, found[1], whole)
        for where, line, whole in command_lines()
        if (found := COMMAND.match(line.strip()))
    ]
    faults = []
    for where, line, is_whole in dict.fromkeys(shown):
        try:
            with redirect_stdout(StringIO()):
                app.parse_args(words_of(line), exit_on_error=False, print_error=False)
        except Exception as error:
            if is_whole or type(error).__name__ != "MissingArgumentError":
                faults.append(f"{where}: mergewright {line}: {error}")

    assert len(shown) > 20 and not faults


def test_the_image_gets_all_that_the_wheel_needs_and_not_the_database_password():
    lines = re.findall(r"(?m)^COPY (.*) \S+$", (ROOT / "config/Containerfile").read_text())
    copied, project = " ".join(lines).split(), tomllib.loads((ROOT / "pyproject.toml").read_text())
    wheel = project["tool"]["hatch"]["build"]["targets"]["wheel"]

    assert {*wheel["packages"], *wheel["shared-data"], project["project"]["readme"]} <= set(copied)
    assert not any(map(Path("config/.env").is_relative_to, copied))


def test_the_generated_files_are_fresh(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    generated = runpy.run_path(str(ROOT / "scripts/generate.py"))["generated"]()

    stale = [str(path.relative_to(ROOT)) for path, text in generated.items() if path.read_text() != text]
    assert not stale, "Run scripts/generate.py"


ELSEWHERE = """
import asyncio, ssl, subprocess, sys, sysconfig, urllib.request, zoneinfo, platformdirs, rich.console
sys.platform = sys.argv.pop(1)
sys.modules.update(dict.fromkeys(["uvloop", "fcntl", "pwd", "grp", "resource", "termios"]))
from controller.cli import app
for line in sys.argv[1:]:
    try:
        print("exit", int(app(line, exit_on_error=False) or 0))
    except SystemExit as end:
        print("exit", int(end.code))
"""


@pytest.mark.parametrize(("platform", "way"), [("darwin", "limactl"), ("win32", "wsl --install")])
def test_other_systems_are_sent_to_linux_at_once(operator, platform, way):
    lines = [
        "init",
        "doctor",
        "serve",
        "worker",
        "run . Fix",
        "workflows list --json",
        "--version",
        "policy check",
    ]
    lines += ["completion bash", "policy check --run"]
    done = subprocess.run([sys.executable, "-c", ELSEWHERE, platform, *lines], capture_output=True, text=True)

    assert re.findall(r"exit (\d+)", done.stdout) == ["68"] * 6 + ["0"] * 3 + ["68"], done.stderr
    assert done.stderr.count(way) == done.stderr.count("container") == 7


def test_bash_completes_commands_and_flags(capsys):
    app(["completion", "bash"])
    script = capsys.readouterr().out
    function = re.search(r"complete .*-F (\S+)", script)[1]

    def completed(*words):
        ask = f'COMP_WORDS=({shlex.join(words)}); COMP_CWORD={len(words) - 1}; {function}; echo "${{COMPREPLY[@]}}"'
        return subprocess.run(
            ["bash"], input=f"{script}\n{ask}", capture_output=True, text=True
        ).stdout.split()

    assert completed("mergewright", "doc") == ["doctor"]
    assert completed("mergewright", "init", "--pub") == ["--public-url"]
