"""Real bare repositories, served by git's smart HTTP, for the fake forges.

Local operations block for a few milliseconds, which makes each of them atomic within the event loop.
"""

import asyncio
import base64
import gzip
import hashlib
import os
import shutil
import subprocess
import tempfile
import zlib
from dataclasses import dataclass
from pathlib import Path

from starlette.responses import PlainTextResponse, Response

from demo.site import CommitView

NO_COMMIT = "0" * 40
_GIT = shutil.which("git")
_ENVIRONMENT = {
    "PATH": os.environ["PATH"],
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "LC_ALL": "C",
}
_CONFIG = """\
[core]
    bare = true
    fsync = none
[receive]
    autogc = false
    hideRefs = refs/pull
    hideRefs = refs/merge-requests
[uploadpack]
    allowAnySHA1InWant = true
    allowFilter = true
"""


@dataclass(frozen=True)
class Submodule:
    commit: str


@dataclass(frozen=True)
class RefUpdate:
    ref: str
    old: str | None
    new: str | None

    @property
    def branch(self):
        return self.ref.removeprefix("refs/heads/")


class HostedRepository:
    def __init__(self, path, default_branch="main"):
        self.path = Path(path)
        self.default_branch = default_branch
        self._forks, self._capabilities = {}, {}
        for folder in ("objects", "refs/heads"):
            (self.path / folder).mkdir(parents=True)
        (self.path / "HEAD").write_text(f"ref: refs/heads/{default_branch}\n")
        (self.path / "config").write_text(_CONFIG)

    def run(self, *args, stdin=b"", env=None):
        environment = {**_ENVIRONMENT, "GIT_DIR": str(self.path), **(env or {})}
        return subprocess.run([_GIT, *args], input=stdin, capture_output=True, env=environment, check=False)

    def git(self, *args, stdin=b"", env=None):
        done = self.run(*args, stdin=stdin, env=env)
        if done.returncode:
            raise RuntimeError(f"git {' '.join(args)}: {done.stderr.decode()}")
        return done.stdout.decode(errors="replace").removesuffix("\n")

    def head(self, branch):
        # Refs are never packed here, and reading the file saves a process on most requests.
        ref = self.path / "refs/heads" / branch
        return ref.read_text().strip() if ref.is_file() else None

    def branches(self):
        heads = self.path / "refs/heads"
        names = (str(ref.relative_to(heads)) for ref in heads.rglob("*") if ref.is_file())
        return {name: self.head(name) for name in sorted(names) if not name.endswith(".lock")}

    def resolve(self, revision):
        return self.run("rev-parse", "-q", "--verify", revision).stdout.decode().strip() or None

    def set_ref(self, ref, commit):
        self.git("update-ref", *((ref, commit) if commit else ("-d", ref)))

    def rename_default_branch(self, name):
        self.git("branch", "-m", self.default_branch, name)
        self.default_branch = name

    def file(self, ref, path):
        done = self.run("cat-file", "blob", f"{ref}:{path}")
        return None if done.returncode else done.stdout.decode()

    def commits(self, *revisions):
        """Newest first. Takes what `git log` takes, such as `base..head`."""
        records = self.git("log", "-z", "--topo-order", "--format=%H%n%P%n%an%n%B", *revisions, "--")
        fields = (record.split("\n", 3) for record in records.split("\0") if record)
        return [
            CommitView(sha=sha, parents=tuple(parents.split()), author=author, message=message.strip())
            for sha, parents, author, message in fields
        ]

    def is_ancestor(self, ancestor, descendant):
        return self.run("merge-base", "--is-ancestor", ancestor, descendant).returncode == 0

    def changed_paths(self, old, new):
        return [
            path
            for path in self.git("diff", "-z", "--name-only", "--no-renames", old, new).split("\0")
            if path
        ]

    def commentable_lines(self, base, head):
        """Maps (new path, new line) to (old path, old line or None), for what a pull request's diff shows."""
        found, paths = {}, {}
        patch = self.git(
            "-c", "core.quotePath=false", "diff", "-M", "--output-indicator-new=>", f"{base}...{head}"
        )
        for line in patch.split("\n"):
            if line.startswith("diff --git"):
                paths, old, new = {}, None, None
            elif old is None and line.startswith(("--- a/", "+++ b/")):
                paths[line[0]] = line[6:].rstrip("\t")
            elif line.startswith("@@"):
                old, new = (abs(int(side.partition(",")[0])) for side in line.split()[1:3])
            elif old is not None:
                if line[:1] in (" ", ">"):
                    found[paths["+"], new] = paths.get("-", paths["+"]), old if line[0] == " " else None
                old, new = old + (line[:1] in (" ", "-")), new + (line[:1] in (" ", ">"))
        return found

    def merged_tree(self, ours, theirs):
        """None on a conflict."""
        done = self.run("merge-tree", "--write-tree", ours, theirs)
        return None if done.returncode else done.stdout.decode().strip()

    def write_blob(self, content):
        """As `git hash-object -w` does, which would be a process for each file."""
        content = content.encode() if isinstance(content, str) else content
        stored = b"blob %d\0%b" % (len(content), content)
        sha = hashlib.sha1(stored).hexdigest()
        path = self.path / "objects" / sha[:2] / sha[2:]
        if not path.exists():
            path.parent.mkdir(exist_ok=True)
            path.write_bytes(zlib.compress(stored, 1))
        return sha

    def write_tree(self, base, entries):
        """`entries` are (path, mode, blob) on top of the tree-ish `base`; a blob of None deletes."""
        lines = "".join(
            f"{mode if blob else 0} {blob or NO_COMMIT}\t{path}\0" for path, mode, blob in entries
        )
        with tempfile.TemporaryDirectory(dir=self.path) as folder:
            index = {"GIT_INDEX_FILE": f"{folder}/index"}
            if base:
                self.git("read-tree", base, env=index)
            self.git("update-index", "-z", "--index-info", stdin=lines.encode(), env=index)
            return self.git("write-tree", env=index)

    def commit_tree(self, tree, parents, message, author):
        identity = {
            f"GIT_{role}_{field}": value
            for role in ("AUTHOR", "COMMITTER")
            for field, value in (("NAME", author), ("EMAIL", f"{author}@example.com"))
        }
        flags = [flag for parent in parents for flag in ("-p", parent)]
        return self.git("commit-tree", tree, *flags, stdin=message.encode(), env=identity)

    def commit_files(self, parent, files, message, author):
        """Moves no branch. A file that starts with `#!` is executable."""
        entries = [(path, *self._entry(content)) for path, content in files.items()]
        return self.commit_tree(self.write_tree(parent, entries), [parent] if parent else [], message, author)

    def _entry(self, content):
        if isinstance(content, Submodule):
            return "160000", content.commit
        return "100755" if _is_script(content) else "100644", None if content is None else self.write_blob(
            content
        )

    def push(self, branch, files, *, message="Change files", author="maintainer", force=False):
        """What `Site.push` does."""
        old = self.head(branch)
        parent = self.resolve(f"{old}^") if force and old else old or self.head(self.default_branch)
        update = RefUpdate(f"refs/heads/{branch}", old, self.commit_files(parent, files, message, author))
        self.set_ref(update.ref, update.new)
        return update

    def fork(self, owner):
        """A repository with branches of its own. It shares the objects, as a forge's fork network does."""
        if owner not in self._forks:
            fork = self._forks[owner] = HostedRepository(self.path / "forks" / owner, self.default_branch)
            (fork.path / "objects").rmdir()
            (fork.path / "objects").symlink_to(self.path / "objects")
        fork = self._forks[owner]
        if fork.head(self.default_branch) is None:
            fork.set_ref(f"refs/heads/{self.default_branch}", self.head(self.default_branch))
        return fork

    async def serve(self, request, *, refuse=lambda update: None, pushed=lambda update: None):
        """Answers `info/refs`, `git-upload-pack` and `git-receive-pack` for a caller who is let in.

        `refuse(update)` may return why a push is rejected; its objects can be read by then.
        `pushed(update)` is called for each ref that moved.
        """
        service = git_service(request)
        protocol = {"GIT_PROTOCOL": request.headers.get("git-protocol", "")}
        if request.method == "GET":
            greeting = await self._advertisement(service, protocol)
            return Response(greeting, media_type=f"application/x-{service}-advertisement")
        body = await request.body()
        if request.headers.get("content-encoding") == "gzip":
            body = gzip.decompress(body)
        if service == "git-receive-pack":
            reply = self._receive(body, refuse, pushed)
        else:
            reply = await self._rpc(service, body, protocol)
        return Response(reply, media_type=f"application/x-{service}-result")

    async def _advertisement(self, service, protocol):
        """In version 2 it lists no refs, and so never changes."""
        asked = service, protocol["GIT_PROTOCOL"]
        if asked not in self._capabilities:
            said = await self._rpc(service, b"", protocol, "--advertise-refs")
            if not said[4:].startswith(b"version 2"):
                return _packet(f"# service={service}\n".encode()) + b"0000" + said
            self._capabilities[asked] = said
        return self._capabilities[asked]

    async def _rpc(self, service, body, env, *flags):
        command = (service.removeprefix("git-"), "--stateless-rpc", *flags, str(self.path))
        return (await asyncio.to_thread(self.run, *command, stdin=body, env=env)).stdout

    def _receive(self, body, refuse, pushed):
        updates, pack = _read_push(body)
        if pack:
            self.git("index-pack", "--stdin", "--fix-thin", stdin=pack)
        if refusal := next(filter(None, map(refuse, updates)), None):
            lines = ["unpack ok\n", *(f"ng {update.ref} {refusal}\n" for update in updates)]
            report = b"".join(_packet(line.encode()) for line in lines) + b"0000"
            return _packet(b"\x01" + report) + b"0000"
        before = [self.head(update.branch) for update in updates]
        reply = self.run("receive-pack", "--stateless-rpc", str(self.path), stdin=body).stdout
        for update, was in zip(updates, before, strict=True):
            if self.head(update.branch) != was:
                pushed(update)
        return reply


GIT_ROUTES = ("/info/refs", "/git-upload-pack", "/git-receive-pack")


def git_service(request):
    """`git-upload-pack` for a fetch, `git-receive-pack` for a push."""
    named = request.query_params.get("service") or request.url.path.rpartition("/")[2]
    return "git-receive-pack" if named == "git-receive-pack" else "git-upload-pack"


def basic_credentials(request):
    """The user and password, both empty if none were sent."""
    scheme, _, encoded = request.headers.get("authorization", "").partition(" ")
    user, _, password = (base64.b64decode(encoded).decode() if scheme.lower() == "basic" else "").partition(
        ":"
    )
    return user, password


def ask_for_credentials():
    return PlainTextResponse("Invalid username or token.\n", 401, {"WWW-Authenticate": 'Basic realm="git"'})


def _is_script(content):
    return content is not None and content[:2] in ("#!", b"#!")


def _packet(payload):
    return b"%04x" % (len(payload) + 4) + payload


def _read_push(body):
    updates, at = [], 0
    while length := int(body[at : at + 4], 16):
        words = body[at + 4 : at + length].partition(b"\0")[0].decode().split()
        if words[0] != "shallow":
            old, new = (None if commit == NO_COMMIT else commit for commit in words[:2])
            updates.append(RefUpdate(words[2], old, new))
        at += length
    return updates, body[at + 4 :]
