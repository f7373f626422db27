"""The fake as people and CI use it. What only GitLab has is reached through `project` and `server`."""

import time
from contextlib import asynccontextmanager

import httpx

from demo.hosted_git import HostedRepository
from demo.loopback import serve_on_loopback
from demo.site import (
    COLLEAGUE,
    MAINTAINER,
    STRANGER,
    CheckView,
    CommentView,
    IssueView,
    PullView,
    ThreadView,
    conversation,
)
from tests.support.fake_gitlab.project import Project
from tests.support.fake_gitlab.server import Server

_STATES = {
    "pending": "running",
    "passed": "success",
    "failed": "failed",
    "cancelled": "canceled",
    "skipped": "skipped",
}


@asynccontextmanager
async def site(folder, files, *, default_branch="main", clock=time.time, path="acme/platform/tools/app"):
    git = HostedRepository(folder / "gitlab.git", default_branch)
    git.push(default_branch, files, message="Start")
    server = Server(Project(path, git, clock))
    async with serve_on_loopback(server) as url, httpx.AsyncClient(trust_env=False) as client:
        server.project.url = url
        yield GitLabSite(server, client)


class GitLabSite:
    def __init__(self, server, client):
        self.server, self.project = server, server.project
        self._client, self._git = client, server.project.git
        self.lag = self.project.lag
        self.repository, self.default_branch = self.project.path, self._git.default_branch
        self.settings = {
            "kind": "gitlab",
            "url": self.project.url,
            "token": server.token,
            "webhook_secret": self.project.hooks.secret,
            "repositories": ["acme/*"],
            "write_interval": 0,
        }

    def record(self, on):
        on = conversation(on)
        return (self.project.issues if on.kind == "issue" else self.project.requests)[on.number]

    def send_webhooks_to(self, url):
        self.project.hooks.target = url

    async def flush(self):
        pending, self.project.hooks.pending = self.project.hooks.pending, []
        for url, headers, body in pending:
            (await self._client.post(url, headers=headers, content=body)).raise_for_status()
        return len(pending)

    async def open_issue(self, title, body="", *, by=MAINTAINER, labels=()):
        return self.project.open_issue(by, title, body, labels).iid

    async def edit_issue(self, on, *, title=None, body=None, by=MAINTAINER):
        self.project.update(self.record(on), by, title=title, description=body)

    async def label(self, on, label, *, by=MAINTAINER):
        self.project.update(self.record(on), by, add=[label])

    async def unlabel(self, on, label, *, by=MAINTAINER):
        spellings = [one for one in self.record(on).labels if one.casefold() == label.casefold()]
        self.project.update(self.record(on), by, remove=spellings)

    async def comment(self, on, body, *, by=MAINTAINER):
        note = self.project.comment(self.record(on), by, body)
        return note and note.id

    async def edit_comment(self, on, id, body, *, by=MAINTAINER):
        record = self.record(on)
        self.project.edit_comment(record, next(each for each in record.notes if each.id == id), by, body)

    async def close_issue(self, number, *, by=MAINTAINER):
        self.project.update(self.record(number), by, state="closed")

    async def open_pull(self, branch, title="A change", body="", *, base=None, by=COLLEAGUE):
        return self.project.open_request(by, branch, base or self.default_branch, title, body).iid

    async def open_fork_pull(
        self, branch, files, title="A change from a fork", body="", *, allow_push=True, by=STRANGER
    ):
        self._git.fork(by).push(branch, files, message=title, author=by)
        request = self.project.open_request(by, branch, self.default_branch, title, body, from_fork=True)
        request.allows_push = allow_push
        return request.iid

    async def forbid_push_to_fork(self, number):
        self.project.requests[number].allows_push = False

    async def push_to_fork(self, number, files, *, force=False):
        request = self.project.requests[number]
        update = self._git.fork(request.by).push(request.source, files, author=request.by, force=force)
        self.project.pushed_to_fork(request.by, update, request.by)
        return update.new

    async def close_pull(self, number, *, by=MAINTAINER):
        self.project.update(self.project.requests[number], by, state="closed")

    async def retarget(self, number, base, *, by=MAINTAINER):
        self.project.retarget(self.project.requests[number], by, base)

    async def set_draft(self, number, draft, *, by=MAINTAINER):
        self.project.set_draft(self.project.requests[number], by, draft)

    async def merge_pull(self, number, *, by=MAINTAINER):
        await self.set_draft(number, False, by=by)
        return self.project.land(self.project.requests[number], by, squash=True)

    async def review(self, number, verdict, body="", *, inline=(), by=COLLEAGUE):
        request = self.project.requests[number]
        for each in inline:
            position = {"new_path": each.path, "old_path": each.path, "new_line": each.line, "old_line": None}
            position |= {"head_sha": request.sha}
            self.project.comment(request, by, each.body, type="DiffNote", position=position)
        self.project.comment(request, by, body)
        self.project.review(request, by, verdict)

    async def push(self, branch, files, *, message="Change files", force=False, by=MAINTAINER):
        update = self._git.push(branch, files, message=message, author=by, force=force)
        self.project.pushed(update, by)
        return update.new

    async def set_ci(self, commit, name, state, log=None):
        ci = self.project.ci
        if log is not None:
            ci.report(ci.of_push(commit), name, _STATES[state], log=log)
            return
        # Like a real service, it says that it has started before it says how it ended.
        if self._latest(commit, name, "status") != "running":
            ci.post_status(commit, MAINTAINER, name, "running")
        if state != "pending":
            ci.post_status(commit, MAINTAINER, name, _STATES[state])

    async def protect(self, *, checks=(), reviews=0, up_to_date=False, dismiss_stale_reviews=False):
        """GitLab cannot require a check by name, only the whole pipeline."""
        self.project.options["only_allow_merge_if_pipeline_succeeds"] = bool(checks)
        self.project.approvals_required = reviews
        self.project.resets_approvals = dismiss_stale_reviews
        if up_to_date:
            self.project.options["merge_method"] = "ff"

    async def set_topics(self, *topics):
        self.project.options["topics"] = topics

    async def rename(self, repository):
        self.project.former_paths.add(self.repository)
        self.repository = self.project.path = repository

    async def rename_default_branch(self, name):
        """GitLab has no rename: people push the new branch, retarget, and delete the old one."""
        old, self.default_branch = self.default_branch, name
        self._git.rename_default_branch(name)
        self.project.protected_branches[0]["name"] = name
        for request in self.project.requests.values():
            if request.target == old:
                self.project.retarget(request, MAINTAINER, name)

    async def issue(self, number):
        issue = self.record(number)
        return IssueView(
            number=number,
            url=f"{self.project.url}/{self.repository}/-/issues/{number}",
            open=issue.state == "opened",
            labels=_labels(issue),
            comments=_said(issue.notes),
        )

    async def pulls(self):
        return [_pull(request) for request in self.project.requests.values()]

    async def head(self, branch):
        return self._git.head(branch)

    async def file(self, ref, path):
        return self._git.file(ref, path)

    async def commits(self, branch):
        return self._git.commits(branch)

    async def reactions(self, on, comment):
        return next(each.reactions for each in self.record(on).notes if each.id == comment)

    async def our_check(self, commit):
        states = {"skipped": "pending", "success": "passed", "failed": "failed"}
        status = self._latest(commit, "Mergewright", "status")
        return status and CheckView(
            state=states[status], title=self._latest(commit, "Mergewright", "description")
        )

    def _latest(self, commit, name, field):
        jobs = [job for one in self.project.ci.pipelines if one.sha == commit for job in one.latest]
        named = [job for job in jobs if (job.name, job.kind) == (name, "external")]
        return getattr(max(named, key=lambda job: job.id), field) if named else None


def _pull(request):
    threads = {}
    for note in filter(lambda note: note.position, request.notes):
        threads.setdefault(note.discussion, []).append(note)
    return PullView(
        number=request.iid,
        branch=request.source,
        base=request.target,
        head=request.sha,
        draft=request.draft,
        state=request.state.replace("opened", "open"),
        title=request.title.removeprefix("Draft: "),
        body=request.description or "",
        labels=_labels(request),
        comments=_said(note for note in request.notes if not note.position),
        reviewers=frozenset(request.reviewers),
        threads=tuple(
            ThreadView(path=notes[0].position["new_path"], resolved=notes[0].resolved, comments=_said(notes))
            for notes in threads.values()
        ),
    )


def _labels(on):
    return frozenset(label.casefold() for label in on.labels)


def _said(notes):
    return tuple(CommentView(note.by, note.body) for note in notes if not note.system)
