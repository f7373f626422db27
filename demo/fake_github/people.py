"""The `Site` of the fake GitHub, with the verbs that only GitHub has after those that every forge has."""

from uuid import uuid4

from demo.fake_github import access, web, webhooks
from demo.fake_github.model import APP_ID, APP_LOGIN, Pull, Rules
from demo.fake_github.repository import Repo
from demo.site import (
    COLLEAGUE,
    MAINTAINER,
    OTHER_BOT,
    STRANGER,
    US,
    CheckView,
    CommentView,
    IssueView,
    PullView,
    ThreadView,
    conversation,
)

_CONCLUSIONS = {"pending": None, "passed": "success", "failed": "failure"}


def _login(role):
    return {OTHER_BOT: f"{OTHER_BOT}[bot]", US: APP_LOGIN}.get(role, role)


def _views(comments):
    return tuple(CommentView(US if one.author == APP_LOGIN else one.author, one.body) for one in comments)


class GitHubSite:
    def __init__(self, hub, repository, files, default_branch):
        self.github = hub
        self.repository = repository
        self.default_branch = default_branch
        self.repo = hub.repos[repository.casefold()] = Repo(hub, repository, default_branch)
        self.repo.git.push(default_branch, files, message="First commit")
        self.settings = {
            "kind": "github",
            "url": hub.url,
            "app_id": APP_ID,
            "private_key": access.private_key(),
            "webhook_secret": webhooks.SECRET,
            "client_id": web.CLIENT_ID,
            "client_secret": web.CLIENT_SECRET,
            "repositories": [f"{self.repo.owner}/*"],
            "write_interval": 0,
        }

    @property
    def lag(self):
        return self.github.lag

    def _on(self, on):
        return self.repo.issue(conversation(on).number)

    def send_webhooks_to(self, url):
        self.github.webhooks.url = url
        if url is None:
            self.github.webhooks.pending.clear()

    async def flush(self):
        return await self.github.webhooks.flush()

    async def open_issue(self, title, body="", *, by=MAINTAINER, labels=()):
        return self.repo.open_issue(title, body, _login(by), labels).number

    async def edit_issue(self, on, *, title=None, body=None, by=MAINTAINER):
        self.repo.edit(self._on(on), _login(by), title=title, body=body)

    async def label(self, on, label, *, by=MAINTAINER):
        self.repo.label(self._on(on), label, _login(by))

    async def unlabel(self, on, label, *, by=MAINTAINER):
        self.repo.unlabel(self._on(on), label, _login(by))

    async def comment(self, on, body, *, by=MAINTAINER):
        return self.repo.comment(self._on(on), body, _login(by)).id

    async def close_issue(self, number, *, by=MAINTAINER):
        self.repo.set_open(self._on(number), False, _login(by))

    close_pull = close_issue

    async def retarget(self, number, base, *, by=MAINTAINER):
        issue = self._on(number)
        old, issue.pull.base = issue.pull.base, base
        was = {"ref": {"from": old}, "sha": {"from": self.repo.git.head(old)}}
        self.repo.announce(issue, "edited", _login(by), changes={"base": was})

    async def set_draft(self, number, draft, *, by=MAINTAINER):
        issue = self._on(number)
        issue.pull.draft = draft
        self.repo.announce(issue, "converted_to_draft" if draft else "ready_for_review", _login(by))

    async def merge_pull(self, number, *, by=MAINTAINER):
        issue, pulls = self._on(number), self.repo.pulls
        assert issue.open, f"#{number} is not open"
        pulls.mark_ready(issue, by)
        return pulls.land(issue, pulls.build(issue), by)

    async def review(self, number, verdict, body="", *, inline=(), by=COLLEAGUE):
        self.repo.pulls.review(self._on(number), verdict.upper(), body, inline, _login(by))

    async def push(self, branch, files, *, message="Change files", force=False, by=MAINTAINER):
        update = self.repo.git.push(branch, files, message=message, author=by, force=force)
        self.repo.signed.add(update.new)
        self.repo.pushed(update, _login(by))
        return update.new

    async def set_ci(self, commit, name, state, log=None, *, job=False, workflow=None):
        """`state` may also be any conclusion of GitHub's, and `log` a function that yields chunks.

        With `job` and no log, it is an Actions job whose log is missing. A job of a `workflow` from
        `start_workflow` leaves that run unfinished.
        """
        conclusion = _CONCLUSIONS.get(state, state)
        self.repo.ci.report(
            commit, name, conclusion, log=log, is_job=job or log is not None, workflow=workflow
        )

    async def protect(self, *, checks=(), reviews=0, ruleset=False, **more):
        """Sets the classic protection, or the ruleset. `more` are fields of `Rules`."""
        rules = Rules(checks=tuple(checks), reviews=reviews, **more)
        setattr(self.repo, "ruleset" if ruleset else "classic", rules)

    async def set_topics(self, *topics):
        self.repo.topics = list(topics)

    async def rename(self, repository):
        self.repo.rename(repository)
        self.repository = repository

    async def rename_default_branch(self, name):
        self.repo.rename_default_branch(name)
        self.default_branch = name

    async def issue(self, number):
        found = self._on(number)
        return IssueView(
            number=number,
            url=self.repo.html_url(found),
            open=found.open,
            labels=frozenset(found.labels),
            comments=_views(found.comments),
        )

    async def pulls(self):
        return [
            PullView(
                number=one.number,
                branch=one.pull.branch,
                base=one.pull.base,
                head=one.pull.head,
                draft=one.pull.draft,
                state="open" if one.open else "merged" if one.pull.merge_commit else "closed",
                title=one.title,
                body=one.body or "",
                labels=frozenset(one.labels),
                comments=_views(one.comments),
                reviewers=frozenset(one.pull.reviewers),
                threads=tuple(
                    ThreadView(path=thread.path, resolved=thread.resolved, comments=_views(thread.comments))
                    for thread in one.pull.threads
                ),
            )
            for one in self.repo.pulls.all()
        ]

    async def head(self, branch):
        return self.repo.git.head(branch)

    async def file(self, ref, path):
        return self.repo.git.file(ref, path)

    async def commits(self, branch):
        return self.repo.git.commits(branch)

    async def reactions(self, on, comment):
        return next(each.reactions for each in self._on(on).comments if each.id == comment)

    async def our_check(self, commit):
        if (run := self.repo.ci.ours(commit)) is None:
            return None
        state = {"success": "passed", "failure": "failed"}.get(run.conclusion, "pending")
        return CheckView(state=state, title=run.title, summary=run.summary)

    def add_repository(self, repository, files, *, default_branch="main"):
        """Another `owner/name` on the same server, with the same App and webhooks."""
        return GitHubSite(self.github, repository, files, default_branch)

    async def reopen_issue(self, number, *, by=MAINTAINER):
        self.repo.set_open(self._on(number), True, _login(by))

    async def delete_issue(self, number, *, transfer=False, by=MAINTAINER):
        self.repo.remove_issue(self._on(number), "transferred" if transfer else "deleted", by)

    async def block(self, number, *, by_issue, of=None):
        """`of` is the Site of a blocker in another repository."""
        repo = (of or self).repo
        self._on(number).blockers.append((repo, repo.issue(by_issue)))

    async def edit_comment(self, on, id, body, *, by=MAINTAINER):
        self.repo.edit_comment(id, body, _login(by))

    async def hide_comment(self, on, id):
        next(each for each in self._on(on).comments if each.id == id).is_hidden = True

    async def delete_comment(self, on, id, *, by=MAINTAINER):
        self.repo.delete_comment(self._on(on), id, _login(by))

    async def delete_user(self, role):
        self.github.deleted_users.add(_login(role))

    async def attach(self, content):
        """Returns the address to put into an issue."""
        id = str(uuid4())
        self.github.attachments[id] = (self.repo, content)
        return f"{self.github.url}/user-attachments/assets/{id}"

    async def open_pull(self, branch, title="A change", body="", *, base=None, by=COLLEAGUE):
        return self.repo.pulls.open(
            branch, base or self.default_branch, title, body, _login(by), draft=False
        ).number

    async def open_fork_pull(
        self, branch, files, title="A change from a fork", body="", *, allow_push=True, by=STRANGER
    ):
        head = self.repo.git.fork(_login(by)).push(branch, files, message=title, author=by).new
        pull = Pull(branch=branch, base=self.default_branch, head=head, draft=False, fork=_login(by))
        # A person pushes first, and then opens the pull request.
        pull.allows_push, pull.pushed_at = allow_push, self.github.clock() - 1
        return self.repo.open_issue(title, body, _login(by), pull=pull).number

    async def forbid_push_to_fork(self, number):
        self._on(number).pull.allows_push = False

    async def push_to_fork(self, number, files, *, force=False):
        pull = self._on(number).pull
        update = self.repo.git.fork(pull.fork).push(pull.branch, files, author=pull.fork, force=force)
        self.repo.pulls.follow(update, pull.fork, pull.fork)
        return update.new

    async def mark_ready(self, number, *, by=MAINTAINER):
        self.repo.pulls.mark_ready(self._on(number), by)

    async def reply(self, number, thread, body, *, by=COLLEAGUE):
        """`thread` counts from 0."""
        self.repo.pulls.reply(self._on(number), self._on(number).pull.threads[thread], body, _login(by))

    async def resolve(self, number, thread, *, by=COLLEAGUE):
        self.repo.pulls.resolve(self._on(number), self._on(number).pull.threads[thread], by)

    async def delete_branch(self, branch, *, by=MAINTAINER):
        self.repo.move_branch(branch, None, by)

    async def set_status(self, commit, name, state):
        self.repo.ci.set_status(commit, name, _CONCLUSIONS.get(state, state) or "pending")

    async def start_workflow(self, commit, name):
        return self.repo.ci.start_workflow(commit, name)

    async def finish_workflow(self, workflow, state):
        self.repo.ci.conclude(workflow, _CONCLUSIONS.get(state, state))

    async def click(self, commit, command, *, by=MAINTAINER):
        run = self.repo.ci.ours(commit)
        assert command in [action["identifier"] for action in run.actions], f"no {command} in {run.actions}"
        self.repo.ci.announce(run, "requested_action", _login(by), requested_action={"identifier": command})

    async def merge_group(self, number):
        """The commit that the merge queue tests, while the pull request is queued."""
        return self._on(number).pull.merge_group

    async def land_from_queue(self, number):
        return self.repo.pulls.land_group(self._on(number))

    async def eject_from_queue(self, number):
        """To give it a reason, first fail a check of its `merge_group`."""
        self.repo.pulls.eject(self._on(number))
