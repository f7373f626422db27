import os
import shutil
import sys
from pathlib import Path

import pytest

from sandbox.toolchain import find_tools, prefixes_for
from tests.support.sandboxes import open_sandbox, output_of


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    for name in "PYENV_VERSION", "RUSTUP_HOME":
        monkeypatch.delenv(name, raising=False)
    return tmp_path / "home"


def install(home, *paths, text="#!/bin/sh\n"):
    """`a -> b` makes a link."""
    for path in paths:
        name, _, target = path.partition(" -> ")
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        if target:
            (home / name).symlink_to(os.path.relpath(home / target, (home / name).parent))
        else:
            (home / name).write_text(text)
            (home / name).chmod(0o755)


def found(home, *folders):
    tools = find_tools(":".join(str(home / folder) for folder in folders))
    return [str(path.relative_to(home)) for path in tools]


def test_system_programs_need_no_mount():
    assert find_tools("/usr/bin:/bin::relative") == []


def test_the_first_installation_on_the_path_is_taken(home):
    install(home, "nvm/v22/bin/node", "nvm/v22/lib/x", "nvm/v20/bin/node", "nvm/v20/lib/x")

    assert found(home, "nvm/v22/bin", "nvm/v20/bin") == ["nvm/v22"]


def test_a_virtual_environment_brings_its_base_python(home):
    install(
        home,
        "base/bin/python3.12",
        "base/lib/x",
        "venv/pyvenv.cfg",
        "venv/bin/python3 -> base/bin/python3.12",
    )
    install(home, "venv/bin/agent", text=f"#!{home}/venv/bin/python3\n")
    install(home, ".local/bin/agent -> venv/bin/agent")

    assert found(home, "venv/bin") == ["venv", "base"]
    assert prefixes_for(home / ".local/bin/agent") == [
        home / ".local/bin/agent",
        home / "venv",
        home / "base",
    ]


def test_shims_give_way_to_the_chosen_version(home):
    install(home, ".pyenv/shims/python3", ".cargo/bin/rustup", ".cargo/bin/cargo -> .cargo/bin/rustup")
    for version in "3.1.0", "3.12.9", "3.12.10":
        install(home, f".pyenv/versions/{version}/bin/python3", f".pyenv/versions/{version}/lib/x")
    install(home, ".pyenv/version", text="3.12\n")
    install(home, ".rustup/toolchains/nightly-x/bin/cargo", ".rustup/toolchains/nightly-x/lib/x")
    install(home, ".rustup/settings.toml", text='default_toolchain = "nightly-x"')

    assert found(home, ".pyenv/shims", ".cargo/bin") == [
        ".pyenv/versions/3.12.10",
        ".rustup/toolchains/nightly-x",
    ]


@pytest.mark.parametrize("folder", ["bin", ".local/bin", "Downloads", ".agent/bin"])
def test_a_program_among_a_users_files_is_mounted_alone(home, folder):
    install(home, f"{folder}/uv", "lib/x", ".local/lib/x", ".agent/history")

    assert found(home, folder) == [f"{folder}/uv"]


def test_credentials_in_an_installation_are_left_out(home):
    install(home, "conda/bin/python3", "conda/lib/x", "conda/.condarc")

    assert found(home, "conda/bin") == ["conda/bin", "conda/lib"]


async def test_a_linked_script_finds_its_package_inside(home):
    install(
        home, "project/node_modules/agent/cli", text='#!/bin/sh\ncat "$(dirname "$(realpath "$0")")/data"'
    )
    install(home, "project/node_modules/agent/data", "project/.env", text="found")
    install(home, "bin/agent -> project/node_modules/agent/cli")

    async with open_sandbox(home / "data", tools=prefixes_for(home / "bin/agent")) as sandbox:
        assert await output_of(sandbox, f"agent; ! cat {home}/project/.env") == "found"


@pytest.mark.parametrize(
    ("program", "script"),
    [
        ("python3", "python3 -m venv --without-pip v && v/bin/python -c 'import ssl, sqlite3; print(42)'"),
        ("npm", """echo '{"scripts": {"t": "node -p 6*7"}}' >package.json && npm run -s t"""),
        ("cc", """echo 'int main() { __builtin_puts("42"); }' >a.c && cc a.c && ./a.out"""),
        ("cargo", "cargo new -q a && cd a && sed -i 's/Hello, world!/42/' src/main.rs && cargo run -q"),
        ("mvn", "mvn -v >/dev/null && echo 42"),
        (
            "javac",
            """echo 'class A { public static void main(String[] a) throws Exception {
            javax.net.ssl.SSLContext.getDefault(); System.out.println(42); } }' >A.java && java A.java""",
        ),
    ],
    ids=lambda value: value.split()[0],
)
async def test_this_machines_toolchains_work_inside(tmp_path, program, script):
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    if not shutil.which(program, path=path):
        pytest.skip(f"{program} is not installed")

    async with open_sandbox(tmp_path / "sandbox", tools=find_tools(path)) as sandbox:
        assert await output_of(sandbox, script, cwd="/tmp") == "42"


async def test_the_fingerprint_follows_the_programs_and_not_their_folder(tmp_path):
    programs = tmp_path / "tools" / "bin"
    programs.mkdir(parents=True)
    async with open_sandbox(tmp_path / "sandbox", tools=[programs]) as opened:
        before = opened.fingerprint()
        (programs / "new").touch()
        assert opened.fingerprint() != before

        (programs / "new").unlink()
        os.utime(programs, (1, 1))
        assert opened.fingerprint() == before
