"""The REST routes, under the path templates of GitHub's OpenAPI description."""

import html
import re
from base64 import b64decode
from dataclasses import dataclass
from typing import Any

from starlette.responses import HTMLResponse, JSONResponse, RedirectResponse, Response

from tests.support.fake_github import access, shapes, web
from tests.support.fake_github.model import APP_ID, APP_LOGIN, Refusal, invalid, not_found, stamp
from tests.support.fake_github.pulls import check_sizes

ROUTES = []
_REPO = "/repos/{owner}/{repo}"
_ISSUE = _REPO + "/issues/{issue_number}"
_PULL = _REPO + "/pulls/{pull_number}"


@dataclass
class Ask:
    hub: Any
    request: Any
    body: Any
    caller: Any
    """An installation's `Token`; on the routes of the App or a user, the bare credential."""
    repo: Any = None

    @property
    def query(self):
        return self.request.query_params

    def paged(self, items, render=lambda item: item, *, under=None, **more):
        size, page = min(int(self.query.get("per_page", 30)), 100), int(self.query.get("page", 1))
        shown = [render(item) for item in items[(page - 1) * size : page * size]]
        link = {"Link": f'<{self.request.url.include_query_params(page=page + 1)}>; rel="next"'}
        body = {"total_count": len(items), under: shown, **more} if under else shown
        return JSONResponse(body, headers=link if page * size < len(items) else None)


class Route:
    """Decorates a handler. `needs` is a permission, or `app` or `user` for those credentials."""

    def __init__(self, method, template, needs, status=200):
        self.method, self.template, self.needs, self.status = method, template, needs, status
        self.pattern = re.compile(re.sub(r"\{(\w+)\}", _capture, template))

    def __call__(self, handler):
        self.handler = handler
        ROUTES.append(self)
        return handler

    def answer(self, ask, arguments):
        token = ask.caller if isinstance(ask.caller, access.Token) else None
        if "owner" in arguments:
            ask.repo = ask.hub.repo(arguments.pop("owner"), arguments.pop("repo"), token)
        if token:
            token.demand(self.needs, "read" if self.method == "GET" or self.needs == "metadata" else "write")
        reply = self.handler(
            ask, *(int(value) if _is_number(name) else value for name, value in arguments.items())
        )
        return reply if isinstance(reply, Response) else JSONResponse(reply, self.status)


def _is_number(name):
    return name.endswith(("_number", "_id"))


def _capture(found):
    name = found[1]
    pattern = r"\d+" if _is_number(name) else ".+" if name in ("branch", "name") else "[^/]+"
    return f"(?P<{name}>{pattern})"


def find_route(call):
    for route in ROUTES:
        if route.method == call.method and (found := route.pattern.fullmatch(call.path)):
            return route, found.groupdict()
    raise LookupError(f"The fake has no route for {call}")


def _owners(hub):
    return sorted({repo.owner for repo in hub.repos.values() if repo.installed})


@Route("GET", "/app", "app")
def _app(ask):
    return shapes.app(ask.hub, APP_ID) | {"permissions": ask.hub.permissions}


@Route("GET", "/app/installations", "app")
def _installations(ask):
    return ask.paged([shapes.installation(ask.hub, owner) for owner in _owners(ask.hub)])


@Route("GET", _REPO + "/installation", "app")
def _installation(ask):
    if not ask.repo.installed:
        raise not_found()
    return shapes.installation(ask.hub, ask.repo.owner)


@Route("POST", "/app/installations/{installation_id}/access_tokens", "app", 201)
def _mint(ask, id):
    hub, scope = ask.hub, ask.body or {}
    owner = next((owner for owner in _owners(hub) if hub.installation_id(owner) == id), None)
    if owner is None:
        raise not_found()
    names = frozenset(name.casefold() for name in scope.get("repositories", ()))
    installed = {
        repo.short_name.casefold() for repo in hub.repos.values() if repo.installed and repo.owner == owner
    }
    if names - installed:
        raise Refusal(422, "There is at least one repository that does not exist or is not accessible.")
    permissions, expires_at = dict(scope.get("permissions", hub.permissions)), int(hub.clock()) + 3600
    text = access.new_token_text()
    hub.tokens[text] = access.Token(
        owner=owner, repositories=names or None, permissions=permissions, expires_at=expires_at
    )
    return {"token": text, "expires_at": stamp(expires_at), "permissions": permissions}


@Route("GET", "/installation/repositories", "metadata")
def _repositories(ask):
    return ask.paged(
        list(filter(ask.caller.reaches, ask.hub.repos.values())), shapes.repository, under="repositories"
    )


@Route("GET", "/user", "user")
def _user(ask):
    if ask.caller not in ask.hub.logins:
        raise Refusal(401, "Bad credentials")
    return shapes.profile(ask.hub, ask.hub.logins[ask.caller])


@Route("GET", "/users/{username}", "metadata")
def _profile(ask, login):
    return shapes.profile(ask.hub, login)


@Route("POST", "/markdown", "metadata")
def _markdown(ask):
    url = re.fullmatch(r"!\[\]\((.*)\)", ask.body["text"])[1]
    id = url.rpartition("/")[2]
    if id in ask.hub.attachments and ask.caller.reaches(ask.hub.attachments[id][0]):
        url = web.signed_link(ask.hub, id)
    return HTMLResponse(f'<p><a href="{html.escape(url)}"><img src="{html.escape(url)}" alt=""></a></p>')


@Route("GET", _REPO, "metadata")
def _repository(ask):
    return shapes.repository(ask.repo)


@Route("GET", _REPO + "/collaborators/{username}/permission", "metadata")
def _permission(ask, login):
    if login in ask.hub.deleted_users:
        raise Refusal(404, f"{login} is not a user")
    role = ask.repo.roles.get(
        login.casefold(), "none" if ask.repo.private or login.endswith("[bot]") else "read"
    )
    permission = {"maintain": "write", "triage": "read"}.get(role, role)
    return {
        "permission": permission,
        "role_name": role,
        "user": shapes.user(ask.hub, login) | {"role_name": role},
    }


@Route("GET", _REPO + "/issues", "issues")
def _issues(ask):
    state, label = ask.query.get("state", "open"), ask.query.get("labels", "").casefold()
    found = [
        issue
        for issue in ask.repo.issues.values()
        if state in ("all", "open" if issue.open else "closed")
        and label in ("", *map(str.casefold, issue.labels))
    ]
    by_update = ask.query.get("sort") == "updated"
    found.sort(
        key=lambda issue: issue.updated if by_update else issue.id,
        reverse=ask.query.get("direction") != "asc",
    )
    return ask.paged(found, lambda issue: shapes.issue(ask.repo, issue))


@Route("GET", _ISSUE, "issues")
def _issue(ask, number):
    return shapes.issue(ask.repo, ask.repo.issue(number))


@Route("PATCH", _ISSUE, "issues")
def _update_issue(ask, number):
    ask.repo.set_open(ask.repo.issue(number), ask.body["state"] == "open", APP_LOGIN)
    return _issue(ask, number)


@Route("GET", _ISSUE + "/events", "issues")
def _events(ask, number):
    labellings = [event for event in ask.repo.issue(number).events if event.label]
    return ask.paged(labellings, lambda event: shapes.event(ask.repo, event))


@Route("GET", _ISSUE + "/dependencies/blocked_by", "issues")
def _blockers(ask, number):
    return ask.paged(ask.repo.issue(number).blockers, lambda blocker: shapes.issue(*blocker))


@Route("GET", _ISSUE + "/comments", "issues")
def _comments(ask, number):
    return ask.paged(ask.repo.issue(number).comments, lambda comment: shapes.comment(ask.repo, comment))


@Route("POST", _ISSUE + "/comments", "issues", 201)
def _add_comment(ask, number):
    return shapes.comment(ask.repo, ask.repo.comment(ask.repo.issue(number), ask.body["body"], APP_LOGIN))


@Route("PATCH", _REPO + "/issues/comments/{comment_id}", "issues")
def _edit_comment(ask, id):
    return shapes.comment(ask.repo, ask.repo.edit_comment(id, ask.body["body"], APP_LOGIN))


@Route("POST", _ISSUE + "/labels", "issues")
def _add_labels(ask, number):
    for name in ask.body["labels"]:
        ask.repo.label(ask.repo.issue(number), name, APP_LOGIN)
    return _issue(ask, number)["labels"]


@Route("DELETE", _ISSUE + "/labels/{name}", "issues")
def _remove_label(ask, number, name):
    if not ask.repo.unlabel(ask.repo.issue(number), name, APP_LOGIN):
        raise Refusal(404, "Label does not exist")
    return _issue(ask, number)["labels"]


@Route("POST", _REPO + "/pulls", "pull_requests", 201)
def _open_pull(ask):
    given = [ask.body.get(key) for key in ("head", "base", "title", "body")]
    return shapes.pull(ask.repo, ask.repo.pulls.open(*given, APP_LOGIN, draft=ask.body.get("draft", False)))


@Route("PATCH", _PULL, "pull_requests")
def _edit_pull(ask, number):
    check_sizes(ask.body.get("title"), ask.body.get("body"))
    ask.repo.edit(
        ask.repo.pulls.get(number), APP_LOGIN, title=ask.body.get("title"), body=ask.body.get("body")
    )
    return shapes.pull(ask.repo, ask.repo.pulls.get(number))


@Route("GET", _PULL + "/reviews", "pull_requests")
def _reviews(ask, number):
    return ask.paged(ask.repo.pulls.get(number).pull.reviews, lambda review: shapes.review(ask.repo, review))


@Route("POST", _PULL + "/comments/{comment_id}/replies", "pull_requests", 201)
def _reply(ask, number, id):
    issue = ask.repo.pulls.get(number)
    for thread in issue.pull.threads:
        if thread.comments[0].id == id:
            return ask.repo.pulls.reply(issue, thread, ask.body["body"], APP_LOGIN)
    raise not_found()


@Route("PUT", _PULL + "/merge", "contents")
def _merge(ask, number):
    given = ask.body
    message = f"{given['commit_title']}\n\n{given['commit_message']}"
    sha = ask.repo.pulls.merge(
        ask.repo.pulls.get(number),
        APP_LOGIN,
        head=given.get("sha"),
        method=given["merge_method"],
        message=message,
    )
    return {"sha": sha, "merged": True, "message": "Pull Request successfully merged"}


def _readable(ask, source):
    if source in ask.repo.unreadable:
        raise Refusal(403, "Forbidden")


@Route("GET", _REPO + "/branches/{branch}", "contents")
def _branch(ask, name):
    _readable(ask, "classic")
    if (head := ask.repo.git.head(name)) is None:
        raise Refusal(404, "Branch not found")
    rules, url = ask.repo.rules(name), ask.repo.api_url
    return {
        "name": name,
        "commit": shapes.commit(ask.repo, head),
        "protected": bool(rules),
        "protection": shapes.protection(ask.repo.classic if rules else None),
        "protection_url": url,
        "_links": {"self": url, "html": url},
    }


@Route("GET", _REPO + "/rules/branches/{branch}", "metadata")
def _rules(ask, name):
    _readable(ask, "ruleset")
    return ask.paged(shapes.ruleset(ask.repo.ruleset) if ask.repo.ruleset and ask.repo.rules(name) else [])


def _known(ask, commit):
    if not ask.repo.has_commit(commit):
        raise Refusal(422, f"No commit found for SHA: {commit}")
    return commit


@Route("GET", _REPO + "/commits/{ref}/check-runs", "checks")
def _check_runs(ask, commit):
    runs = ask.repo.ci.latest(_known(ask, commit))[::-1]
    return ask.paged(runs, lambda run: shapes.check_run(ask.repo, run), under="check_runs")


@Route("GET", _REPO + "/commits/{ref}/status", "statuses")
def _status(ask, commit):
    statuses = list(ask.repo.ci.statuses[commit].values())
    states = {status.state for status in statuses} or {"pending"}
    state = "failure" if states & {"failure", "error"} else "pending" if "pending" in states else "success"
    about = {"state": state, "sha": commit, "url": ask.repo.api_url, "commit_url": ask.repo.api_url}
    rendered = [shapes.status(ask.repo, status) for status in statuses]
    return ask.paged(rendered, under="statuses", repository=shapes.repository(ask.repo), **about)


@Route("POST", _REPO + "/check-runs", "checks", 201)
def _create_check_run(ask):
    return _update_check_run(
        ask, ask.repo.ci.add(_known(ask, ask.body["head_sha"]), ask.body["name"], APP_ID).id
    )


@Route("PATCH", _REPO + "/check-runs/{check_run_id}", "checks")
def _update_check_run(ask, id):
    run, output = ask.repo.ci.get(id), ask.body.get("output", {})
    if run.app != APP_ID:
        raise Refusal(403, "Invalid app_id")
    if len(output.get("summary", "").encode()) > 65_535:
        raise invalid("summary exceeds a maximum bytesize of 65535")
    for key in ("status", "conclusion", "external_id", "details_url", "actions"):
        setattr(run, key, ask.body.get(key, getattr(run, key)))
    run.title, run.summary = output.get("title"), output.get("summary")
    run.annotations += output.get("annotations", [])
    ask.repo.ci.announce(run)
    return shapes.check_run(ask.repo, run)


@Route("GET", _REPO + "/actions/runs", "actions")
def _workflow_runs(ask):
    runs = [
        run
        for run in reversed(ask.repo.ci.workflows.values())
        if ask.query.get("head_sha") in (None, run.commit) and ask.query.get("status") in (None, run.status)
    ]
    return ask.paged(runs, lambda run: shapes.workflow_run(ask.repo, run), under="workflow_runs")


@Route("POST", _REPO + "/actions/runs/{run_id}/rerun-failed-jobs", "actions", 201)
def _rerun(ask, id):
    ask.repo.ci.rerun(id)
    return {}


@Route("GET", _REPO + "/actions/jobs/{job_id}/logs", "actions")
def _log(ask, id):
    if ask.repo.ci.get(id).log is None:
        raise not_found()
    return RedirectResponse(f"{ask.hub.url}/log-store/{ask.repo.name}/{id}", 302)


@Route("POST", _REPO + "/git/blobs", "contents", 201)
def _blob(ask):
    content = b64decode(ask.body["content"]) if ask.body.get("encoding") == "base64" else ask.body["content"]
    return {"sha": ask.repo.git.write_blob(content), "url": ask.repo.api_url}


@Route("POST", _REPO + "/git/trees", "contents", 201)
def _tree(ask):
    git, entries = ask.repo.git, []
    for entry in ask.body["tree"]:
        blob = git.write_blob(entry["content"]) if "content" in entry else entry["sha"]
        if entry.get("sha") and entry["type"] == "blob" and not git.resolve(f"{blob}^{{blob}}"):
            raise Refusal(422, f"tree.sha {blob} is not a valid blob")
        entries.append((entry["path"], entry["mode"], blob))
    return {"sha": git.write_tree(ask.body.get("base_tree"), entries), "tree": [], "truncated": False}


@Route("POST", _REPO + "/git/commits", "contents", 201)
def _commit(ask):
    tree, message = ask.body["tree"], ask.body["message"]
    sha = ask.repo.git.commit_tree(
        tree, [_known(ask, parent) for parent in ask.body["parents"]], message, APP_LOGIN
    )
    is_signed = ask.hub.signs_commits and not {"author", "committer", "signature"} & ask.body.keys()
    if is_signed:
        ask.repo.signed.add(sha)
    return shapes.signed_commit(ask.repo, sha, tree, message, verified=is_signed)
