"""A new repository on the process's Gitea. Gitea keeps its own time, so `clock` has no effect on it."""

import asyncio
import base64
import re
import secrets
import time
from contextlib import asynccontextmanager
from itertools import count

import httpx
from starlette.requests import Request
from starlette.responses import Response

from demo.hosted_git import HostedRepository
from demo.loopback import serve_on_loopback
from demo.site import (
    COLLEAGUE,
    MAINTAINER,
    STRANGER,
    US,
    CheckView,
    CommentView,
    IssueView,
    PullView,
    ThreadView,
    conversation,
)
from tests.support.real_gitea.runner import LABEL, Runner
from tests.support.real_gitea.server import ADMIN, ORGANISATION, PASSWORD, server

_EVENTS = ["push", "delete", "issues", "pull_request", "status"]
_VERDICTS = {"approved": "APPROVED", "changes_requested": "REQUEST_CHANGES", "commented": "COMMENT"}
_STATES = {"pending": "pending", "passed": "success", "failed": "failure", "skipped": "skipped"}
_SIDE_BRANCH = "stand-in/"
_SIDE_WORKFLOW = (
    f"name: Side\non: push\njobs:\n  job:\n    runs-on: {LABEL}\n    steps:\n      - run: check\n"
)
_numbers = count(1)


@asynccontextmanager
async def site(folder, files, *, default_branch="main", clock=time.time):
    async with httpx.AsyncClient(timeout=60, trust_env=False) as client:
        made = GiteaSite(server(), client, folder, default_branch)
        async with serve_on_loopback(made.receive_webhook) as relay:
            await made.create(files, relay)
            yield made
            await made.settle()


class GiteaSite:
    def __init__(self, gitea, client, folder, default_branch):
        self.gitea = gitea
        self.client = client
        self.default_branch = default_branch
        self.repository = f"{ORGANISATION}/app-{next(_numbers)}"
        self.settings = {
            "kind": "gitea",
            "url": gitea.url,
            "token": gitea.tokens[US],
            "webhook_secret": secrets.token_hex(),
            "repositories": [self.repository],
        }
        self._clone = HostedRepository(folder / f"gitea-{next(_numbers)}.git", default_branch)
        self._fetching = asyncio.Lock()
        self._forks = {}
        self._runner = None
        self._target = None
        self._pending = []

    async def api(self, method, path, by=MAINTAINER, **body):
        """A path that starts with a slash is not under the repository."""
        path = path if path.startswith("/") else f"/repos/{self.repository}/{path}".rstrip("/")
        response = await self.client.request(
            method,
            f"{self.gitea.url}/api/v1{path}",
            json=body or None,
            headers={"Authorization": f"token {self.gitea.tokens[by]}"},
        )
        assert response.is_success, f"{method} {path}: {response.status_code} {response.text}"
        return response.json() if response.content else None

    async def create(self, files, relay):
        name = self.repository.partition("/")[2]
        await self.api("POST", f"/orgs/{ORGANISATION}/repos", name=name, default_branch=self.default_branch)
        await self.api("PUT", f"collaborators/{COLLEAGUE}", permission="write")
        await self.api("PUT", f"collaborators/{US}", permission="admin")
        await self._push(self._clone.commit_files(None, files, "Start", MAINTAINER), self.default_branch)
        config = {"url": relay, "content_type": "json", "secret": self.settings["webhook_secret"]}
        await self.api("POST", "hooks", type="gitea", active=True, events=_EVENTS, config=config)

    async def settle(self):
        await self.gitea.settle(self.client)

    # Webhooks: Gitea's own bytes and headers, held until `flush`.

    async def receive_webhook(self, scope, receive, send):
        request = Request(scope, receive)
        body = await request.body()
        if self._target and f'"ref": "refs/heads/{_SIDE_BRANCH}'.encode() not in body:
            headers = {name: value for name, value in request.headers.items() if name != "host"}
            self._pending.append((self._target, headers, body))
        await Response()(scope, receive, send)

    def send_webhooks_to(self, url):
        self._target = url

    async def flush(self):
        await self.settle()
        pending, self._pending = self._pending, []
        for url, headers, body in pending:
            (await self.client.post(url, headers=headers, content=body)).raise_for_status()
        return len(pending)

    # What people do.

    async def open_issue(self, title, body="", *, by=MAINTAINER, labels=()):
        ids = [await self._label_id(label) for label in labels]
        return (await self.api("POST", "issues", by, title=title, body=body or "", labels=ids))["number"]

    async def edit_issue(self, on, *, title=None, body=None, by=MAINTAINER):
        await self.api("PATCH", f"issues/{conversation(on).number}", by, title=title or "", body=body)

    async def label(self, on, label, *, by=MAINTAINER):
        await self.api(
            "POST", f"issues/{conversation(on).number}/labels", by, labels=[await self._label_id(label)]
        )

    async def unlabel(self, on, label, *, by=MAINTAINER):
        await self.api("DELETE", f"issues/{conversation(on).number}/labels/{await self._label_id(label)}", by)

    async def comment(self, on, body, *, by=MAINTAINER):
        return (await self.api("POST", f"issues/{conversation(on).number}/comments", by, body=body))["id"]

    async def edit_comment(self, on, id, body, *, by=MAINTAINER):
        await self.api("PATCH", f"issues/comments/{id}", by, body=body)

    async def close_issue(self, number, *, by=MAINTAINER):
        await self.api("PATCH", f"issues/{number}", by, state="closed")

    async def open_pull(self, branch, title="A change", body="", *, base=None, by=COLLEAGUE):
        wanted = {"head": branch, "base": base or self.default_branch, "title": title, "body": body}
        return (await self.api("POST", "pulls", by, **wanted))["number"]

    async def open_fork_pull(
        self, branch, files, title="A change from a fork", body="", *, allow_push=True, by=STRANGER
    ):
        if by not in self._forks:
            self._forks[by] = (await self.api("POST", "forks", by, name=f"fork-{next(_numbers)}"))[
                "full_name"
            ]
        await self._push_to_fork(by, branch, files, message=title)
        number = await self.open_pull(f"{by}:{branch}", title, body, by=by)
        await self.api("PATCH", f"pulls/{number}", by, allow_maintainer_edit=allow_push)
        return number

    async def forbid_push_to_fork(self, number):
        author = (await self.api("GET", f"pulls/{number}"))["user"]["login"]
        await self.api("PATCH", f"pulls/{number}", author, allow_maintainer_edit=False)

    async def push_to_fork(self, number, files, *, force=False):
        pull = await self.api("GET", f"pulls/{number}")
        return await self._push_to_fork(pull["user"]["login"], pull["head"]["ref"], files, force=force)

    async def push_for_review(self, topic, files, *, by=STRANGER):
        """AGit, by which a reader opens or replaces a pull request with no fork."""
        await self._fetch()
        commit = self._clone.push(topic, files, author=by).new
        await self._git(
            by, "push", f"{commit}:refs/for/{self.default_branch}/{topic}", "-o", "force-push=true"
        )
        await self.settle()

    async def _push_to_fork(self, by, branch, files, **how):
        await self._fetch()
        clone, fork = self._clone.fork(by), self._forks[by]
        await self._git(by, "fetch", "+refs/heads/*:refs/heads/*", clone=clone, repository=fork)
        commit = clone.push(branch, files, author=by, **how).new
        await self._git(by, "push", f"+{commit}:refs/heads/{branch}", repository=fork)
        await self.settle()
        return commit

    async def close_pull(self, number, *, by=MAINTAINER):
        await self.api("PATCH", f"pulls/{number}", by, state="closed")

    async def retarget(self, number, base, *, by=MAINTAINER):
        await self.api("PATCH", f"pulls/{number}", by, base=base)

    async def set_draft(self, number, draft, *, by=MAINTAINER):
        title = _without_draft((await self.api("GET", f"pulls/{number}"))["title"])
        await self.api("PATCH", f"pulls/{number}", by, title="WIP: " * draft + title)

    async def merge_pull(self, number, *, by=MAINTAINER):
        await self.settle()
        pull = await self.api("GET", f"pulls/{number}")
        if pull["draft"]:
            await self.api("PATCH", f"pulls/{number}", by, title=_without_draft(pull["title"]))
        await self.api("POST", f"pulls/{number}/merge", by, Do="squash", force_merge=by == MAINTAINER)
        await self.settle()
        return (await self.api("GET", f"pulls/{number}"))["merge_commit_sha"]

    async def review(self, number, verdict, body="", *, inline=(), by=COLLEAGUE):
        await self.settle()
        comments = [{"path": each.path, "new_position": each.line, "body": each.body} for each in inline]
        # Unlike its page, Gitea's API takes no request for changes without a body.
        body = body or ("<!-- -->" if verdict == "changes_requested" else "")
        await self.api(
            "POST", f"pulls/{number}/reviews", by, event=_VERDICTS[verdict], body=body, comments=comments
        )

    async def push(self, branch, files, *, message="Change files", force=False, by=MAINTAINER):
        await self._fetch()
        commit = self._clone.push(branch, files, message=message, author=by, force=force).new
        await self._push(commit, branch, by, force=force)
        return commit

    async def protect(self, *, checks=(), reviews=0, up_to_date=False, dismiss_stale_reviews=False):
        for rule in await self.api("GET", "branch_protections"):
            await self.api("DELETE", f"branch_protections/{rule['rule_name']}")
        await self.api(
            "POST",
            "branch_protections",
            rule_name=self.default_branch,
            enable_push=True,
            enable_push_whitelist=True,
            push_whitelist_usernames=[MAINTAINER, COLLEAGUE],
            enable_status_check=bool(checks),
            status_check_contexts=list(checks),
            required_approvals=reviews,
            block_on_rejected_reviews=bool(reviews),
            block_on_outdated_branch=up_to_date,
            dismiss_stale_approvals=dismiss_stale_reviews,
        )

    async def set_topics(self, *topics):
        await self.api("PUT", "topics", topics=topics)

    async def rename(self, repository):
        (owner, name), old_owner = repository.split("/"), self.repository.partition("/")[0]
        await self.api("PATCH", "", name=name)
        self.repository = f"{old_owner}/{name}"
        if owner != old_owner:
            await self.api("POST", "transfer", new_owner=owner)
        self.repository = repository

    async def rename_default_branch(self, name):
        await self.api("PATCH", f"branches/{self.default_branch}", name=name)
        self.default_branch = self._clone.default_branch = name

    async def add_account(self, login, permission=None):
        """The server's own accounts are shared by all tests, so one that is to be renamed is made anew."""
        account = {"username": login, "email": f"{next(_numbers)}@example.com", "password": PASSWORD}
        await self.api("POST", "/admin/users", ADMIN, must_change_password=False, **account)
        made = await self.client.post(
            f"{self.gitea.url}/api/v1/users/{login}/tokens",
            json={"name": "tests", "scopes": ["all"]},
            auth=(login, PASSWORD),
        )
        self.gitea.tokens[login] = made.raise_for_status().json()["sha1"]
        if permission:
            await self.api("PUT", f"collaborators/{login}", permission=permission)

    async def rename_account(self, old, new):
        await self.api("POST", f"/admin/users/{old}/rename", ADMIN, new_username=new)
        self.gitea.tokens[new] = self.gitea.tokens.pop(old)

    async def add_oauth_client(self, redirect):
        """Returns the two settings by which people log in."""
        made = await self.api(
            "POST",
            "/user/applications/oauth2",
            name="page",
            redirect_uris=[redirect],
            confidential_client=True,
        )
        return {key: made[key] for key in ("client_id", "client_secret")}

    async def authorise(self, login, url):
        """Logs in to Gitea and grants the request at `url`. Returns where the browser is sent then."""
        async with httpx.AsyncClient(base_url=self.gitea.url, trust_env=False) as browser:

            async def submit(page, to, **typed):
                hidden = re.findall(
                    r'type="hidden" name="(\w+)" value="([^"]*)"', (await browser.get(page)).text
                )
                return await browser.post(to, data=dict(hidden) | typed)

            await submit("/user/login", "/user/login", user_name=login, password=PASSWORD)
            return (await submit(url, "/login/oauth/grant", granted="true")).headers["location"]

    # CI.

    async def set_ci(self, commit, name, state, log=None):
        """Where the commit's own workflows have a job of this name, it is that job which ends.

        Otherwise a real job runs on a side branch, and a status of this name links to it as Gitea's own do.
        """
        await self.settle()
        status = {"state": _STATES.get(state, "failure")}
        if state == "cancelled":
            status["description"] = "Has been cancelled"
        if log is not None:
            if await self._run(commit, name, state, log):
                return
            side = self._clone.commit_files(
                None, {".gitea/workflows/side.yml": _SIDE_WORKFLOW}, str(next(_numbers)), US
            )
            await self._push(side, _SIDE_BRANCH + side)
            assert await self._run(side, "job", state, log)
            status["target_url"] = (await self.api("GET", f"commits/{side}/statuses"))[0]["target_url"]
        # The API cannot run a job again, so a further attempt takes over the status of the first.
        for context in (self._runner and self._runner.finished_contexts(commit, name)) or [name]:
            await self.api("POST", f"statuses/{commit}", context=context, **status)

    async def _run(self, commit, name, state, log):
        if self._runner is None:
            self._runner = Runner(self.client, self.gitea.url)
            await self._runner.register(
                (await self.api("POST", "actions/runners/registration-token"))["token"]
            )
        tasks = await self._runner.tasks(commit, name)
        for task in tasks if state != "pending" else ():
            await self._runner.finish(task, state, log)
        return bool(tasks)

    # Views.

    async def issue(self, number):
        await self.settle()
        issue = await self.api("GET", f"issues/{number}")
        return IssueView(
            number=number,
            url=issue["html_url"],
            open=issue["state"] == "open",
            labels=_labels(issue),
            comments=await self._comments(number),
        )

    async def pulls(self):
        await self.settle()
        return [await self._pull(pull) for pull in await self._all("pulls?state=all&sort=oldest")]

    async def head(self, branch):
        await self._fetch()
        return self._clone.head(branch)

    async def file(self, ref, path):
        await self._fetch()
        return self._clone.file(ref, path)

    async def commits(self, branch):
        await self._fetch()
        return self._clone.commits(branch)

    async def reactions(self, on, comment):
        return {
            each["content"] for each in await self.api("GET", f"issues/comments/{comment}/reactions") or ()
        }

    async def our_check(self, commit):
        statuses = await self._all(f"commits/{commit}/statuses?sort=highestindex")
        ours = max(
            (s for s in statuses if s["context"] == "Mergewright"), key=lambda s: s["id"], default=None
        )
        states = {theirs: state for state, theirs in _STATES.items()}
        return ours and CheckView(state=states[ours["status"]], title=ours["description"])

    async def _pull(self, pull):
        number, threads = pull["number"], {}
        for review in await self._all(f"pulls/{number}/reviews?"):
            for comment in await self.api("GET", f"pulls/{number}/reviews/{review['id']}/comments"):
                threads.setdefault((comment["path"], comment["position"]), []).append(comment)
        return PullView(
            number=number,
            branch=pull["head"]["label"],
            base=pull["base"]["ref"],
            head=pull["head"]["sha"],
            draft=pull["draft"],
            state="merged" if pull["merged"] else pull["state"],
            title=_without_draft(pull["title"]),
            body=pull["body"],
            labels=_labels(pull),
            comments=await self._comments(number),
            reviewers=frozenset(each["login"] for each in pull["requested_reviewers"] or ()),
            threads=tuple(
                ThreadView(path=path, resolved=bool(said[0]["resolver"]), comments=tuple(map(_comment, said)))
                for (path, _), said in sorted(threads.items(), key=lambda thread: thread[1][0]["id"])
            ),
        )

    async def _comments(self, number):
        return tuple(map(_comment, await self.api("GET", f"issues/{number}/comments")))

    async def _all(self, path):
        found = []
        for page in count(1):
            listed = await self.api("GET", f"{path}&limit=50&page={page}")
            found += listed
            if len(listed) < 50:
                return found
        raise AssertionError

    async def _label_id(self, name):
        known = {label["name"].casefold(): label for label in await self._all("labels?")}
        return (known.get(name.casefold()) or await self.api("POST", "labels", name=name, color="#00aabb"))[
            "id"
        ]

    async def _git(self, by, *args, clone=None, repository=None):
        credential = base64.b64encode(f"{by}:{self.gitea.tokens[by]}".encode()).decode()
        header = f"http.extraHeader=Authorization: Basic {credential}"
        url = f"{self.gitea.url}/{repository or self.repository}.git"
        # In a thread, since Gitea waits for this event loop to take its webhooks.
        await asyncio.to_thread(
            (clone or self._clone).git, "-c", header, "-c", "gc.auto=0", args[0], "-q", url, *args[1:]
        )

    async def _fetch(self):
        async with self._fetching:
            await self._git(
                MAINTAINER, "fetch", "--prune", "+refs/heads/*:refs/heads/*", "+refs/pull/*:refs/pull/*"
            )

    async def _push(self, commit, branch, by=MAINTAINER, *, force=False):
        await self._git(by, "push", f"{'+' * force}{commit}:refs/heads/{branch}")
        await self.settle()


def _without_draft(title):
    return title.removeprefix("WIP: ")


def _labels(issue):
    return frozenset(label["name"].casefold() for label in issue["labels"] or ())


def _comment(comment):
    return CommentView(comment["user"]["login"], re.sub(r"\A<!-- reply-to:\d+ -->\n\n", "", comment["body"]))
