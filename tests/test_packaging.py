"""What pyproject.toml declares, and the installed product at both ends of its dependencies' ranges.

The other tests run in the checkout, at the versions of requirements.lock.
"""

import ast
import hmac
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import tomllib
from contextlib import contextmanager
from importlib.metadata import packages_distributions
from pathlib import Path

import httpx
import tomlkit
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from demo import project
from demo.hosted_git import HostedRepository
from tests.support.postgres import database_url
from tests.support.sandboxes import SUDO_USER, make_traversable

ROOT = Path(__file__).parents[1]
PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
PROJECT = PYPROJECT["project"]
PACKAGES = PYPROJECT["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
EXTRAS = PROJECT["optional-dependencies"]
REQUIREMENTS = [Requirement(line) for lines in (PROJECT["dependencies"], *EXTRAS.values()) for line in lines]
NOT_IMPORTED_BY_NAME = {
    "aiosqlite": "SQLAlchemy's driver",
    "detect-secrets": "its plugins are loaded by name",
    "hishel": "only there for its upper bound",
    "httptools": "uvicorn's parser",
    "sniffio": "httpcore tries to import it",
}
IMPORT_EVERYTHING = """
import importlib, pkgutil, sys
for name in sys.argv[1:]:
    for module in pkgutil.walk_packages(importlib.import_module(name).__path__, f"{name}."):
        if not module.name.endswith(("__main__", "migrations.env")):  # These two run when imported.
            importlib.import_module(module.name)
"""


def run(*argv, **options):
    done = subprocess.run(argv, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def imported_modules(folder):
    for file in folder.rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Import):
                yield from (each.name.partition(".")[0] for each in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield node.module.partition(".")[0]


def test_the_declared_dependencies_are_those_that_the_source_imports():
    modules = {module for name in PACKAGES for module in imported_modules(ROOT / name)}
    # Pydantic pins its core to one version.
    modules -= {*PACKAGES, *sys.stdlib_module_names, "pydantic_core"}
    providers = packages_distributions()
    # `azure` and `google` are namespaces, which several distributions share.
    imported = {canonicalize_name(name) for module in modules for name in providers[module]}

    assert {each.name for each in REQUIREMENTS} == imported | NOT_IMPORTED_BY_NAME.keys()


def test_the_demo_imports_nothing_from_the_tests():
    assert not {"tests", "pytest"} & set(imported_modules(ROOT / "demo"))


def test_the_lock_file_pins_versions_within_the_bounds_and_names_no_address():
    lock = (ROOT / "requirements.lock").read_text()
    pinned = dict(re.findall(r"(?m)^([\w-]+)==(\S+)", lock))

    assert not [str(each) for each in REQUIREMENTS if pinned[each.name] not in each.specifier]
    assert "://" not in lock


async def test_the_lowest_versions_work_on_both_databases(tmp_path):
    uv, venv = Path(sys.executable).with_name("uv"), tmp_path / "venv"
    run(uv, "venv", "--python", sys.executable, venv)
    lowest = [
        "--resolution",
        "lowest-direct",
        "--reinstall-package",
        "mergewright",
        f"{ROOT}[{','.join(EXTRAS)}]",
    ]
    run(uv, "pip", "install", "--system-certs", "--python", venv, *lowest)
    listed = json.loads(run(uv, "pip", "list", "--python", venv, "--format", "json"))
    versions = {canonicalize_name(each["name"]): Version(each["version"]) for each in listed}
    for each in REQUIREMENTS:
        bounds = [Version(bound.version) for bound in each.specifier if bound.operator == ">="]
        assert bounds == [versions[each.name]], each

    installed = Installation(venv / "bin/mergewright", tmp_path)
    run(venv / "bin/python", "-c", IMPORT_EVERYTHING, *PACKAGES, **installed.options)
    installed.fixes_the_sample()
    async with database_url() as url:
        installed.configure(database_url=url)
        assert "Workflows now in PostgreSQL: 1." in installed.run("move-to-postgres")
        with installed.serving():
            installed.fixes_the_sample()


def test_the_install_line_of_the_readme_gives_a_working_command(tmp_path):
    line = re.search(r"(?m)^pipx install .*", (ROOT / "README.md").read_text())[0]
    # pipx writes to a new home, while pip keeps this machine's settings and cache.
    environment = {
        "XDG_CONFIG_HOME": str(Path.home() / ".config"),
        "XDG_CACHE_HOME": str(Path.home() / ".cache"),
        **{name: value for name, value in os.environ.items() if not name.startswith("PIPX_")},
        "HOME": str(tmp_path),
        "XDG_DATA_HOME": str(tmp_path / ".local/share"),
        "SHELL": "/bin/bash",
        "PIP_COMPILE": "false",  # Most of what it would compile is never imported.
    }
    run("bash", "-c", line, cwd=ROOT, env=environment)
    command = Path(run("bash", "-lc", "command -v mergewright", env=environment).splitlines()[-1])
    assert command.is_relative_to(tmp_path)

    prefix = command.resolve().parents[1]
    (site,) = prefix.glob("lib/*/site-packages")
    sources = (path for name in PACKAGES for path in (ROOT / name).rglob("*") if path.suffix != ".pyc")
    assert not [path for path in sources if path.is_file() and not (site / path.relative_to(ROOT)).exists()]
    assert not (site / "config").exists()
    for name in "apparmor/mergewright", "systemd/mergewright.service":
        assert (prefix / "share/mergewright" / name).read_text() == (ROOT / "config" / name).read_text()

    installed = Installation(command, tmp_path)
    assert installed.run("--version").strip() == PROJECT["version"]
    installed.fixes_the_sample()
    with installed.serving():
        assert installed.run("workflows", "list").count(project.TITLE.split()[0]) == 1


class Installation:
    """An installed `mergewright`, used outside the checkout with the demo's sample and scripted agent."""

    def __init__(self, command, folder):
        self.command, self.folder, self.sample, self.settings = command, folder, folder / "sample", {}
        self.options = {"cwd": folder, "env": {"PATH": os.defpath, "HOME": str(folder)}}
        HostedRepository(folder / "origin.git", "main").push("main", project.files(), message="Start")
        run("git", "clone", folder / "origin.git", self.sample, **self.options)
        script = str(shutil.copy(ROOT / "demo/agent.py", folder))
        self.configure(
            data_dir="data",
            local_repositories=["sample"],
            server={"port": 0},
            sandbox={"user": SUDO_USER} if SUDO_USER else {},
            agents={"default": {"driver": "command", "command": ["python3", script]}},
        )
        make_traversable(folder / "data")

    def configure(self, **settings):
        self.settings |= settings
        (self.folder / "mergewright.toml").write_text(tomlkit.dumps(self.settings))

    def run(self, *argv):
        return run(self.command, *argv, **self.options)

    def fixes_the_sample(self):
        output = self.run("run", self.sample, f"{project.TITLE}\n\n{project.BODY}", "--json")
        result = json.loads(output.splitlines()[-1])
        fixed = run("git", "-C", self.sample, "show", f"{result['branch']}:durations.py", **self.options)
        assert "total += int(" in fixed
        newest = json.loads(self.run("workflows", "list", "--json"))["workflows"][0]
        assert (newest["id"], newest["status"]) == (result["id"], "completed")

    @contextmanager
    def serving(self):
        """Also checks that the server takes a webhook, shows the page and ends cleanly."""
        with socket.socket() as silent:
            silent.bind(("127.0.0.1", 0))
            url, secret = f"http://127.0.0.1:{silent.getsockname()[1]}", "1234567890"
            forge = {"kind": "gitea", "url": url, "token": "a-dummy-token", "repositories": ["acme/*"]}
            self.configure(forges={"forge": forge})
            # Older releases of pydantic-settings take such a variable for a number.
            self.options["env"]["MERGEWRIGHT_FORGES__FORGE__WEBHOOK_SECRET"] = secret
            argv = [self.command, "serve"]
            with subprocess.Popen(argv, stderr=subprocess.PIPE, text=True, **self.options) as server:
                try:
                    address = next(json.loads(line)["address"] for line in server.stderr if '"ready"' in line)
                    with httpx.Client(
                        base_url=address, trust_env=False, follow_redirects=True, timeout=60
                    ) as client:
                        takes_a_webhook(client, secret)
                        shows_the_page(client, (self.folder / "data/admin-token").read_text().strip())
                    yield
                finally:
                    server.terminate()
                    server.communicate()
        assert server.returncode == 0


def takes_a_webhook(client, secret):
    repository = {"full_name": "acme/app", "default_branch": "main"}
    body = json.dumps({"ref": "refs/heads/main", "repository": repository}).encode()
    for key, status in (secret, 202), ("another", 401):
        signature = hmac.digest(key.encode(), body, "sha256").hex()
        headers = {"X-Gitea-Event": "push", "X-Gitea-Delivery": "1", "X-Gitea-Signature": signature}
        assert client.post("/webhooks/forge", content=body, headers=headers).status_code == status


def shows_the_page(client, token):
    own = {"Origin": str(client.base_url).rstrip("/")}
    page = client.post("/login", data={"token": token}, headers=own).raise_for_status().text
    assets = set(re.findall(r'"(/static/[^"#]+)', page))
    assert project.TITLE in page and assets
    assert all(client.get(asset).raise_for_status().content for asset in assets)
    workflow = re.search(r'href="(/workflows/\w+)"', page)[1]
    assert "<code>seconds(" in client.get(f"{workflow}/definition").raise_for_status().text
    assert "durations.py" in client.get(f"{workflow}/diff").raise_for_status().text
