"""The fake's state as the JSON of REST replies and webhooks."""

import zlib

from demo.fake_github.model import ACTIONS_APP_ID, APP_ID, APP_LOGIN, APP_SLUG, stamp

_LONG_AGO = "2020-01-01T00:00:00Z"
_DATES = {"created_at": _LONG_AGO, "updated_at": _LONG_AGO}
_USER_LINKS = (
    "avatar events followers following gists organizations received_events repos starred subscriptions"
)
_REPOSITORY_LINKS = """archive assignees blobs branches collaborators comments commits compare contents
    contributors deployments downloads events forks git_commits git_refs git_tags hooks issue_comment
    issue_events issues keys labels languages merges milestones notifications pulls releases stargazers
    statuses subscribers subscription tags teams trees clone git ssh svn"""
_REPOSITORY_COUNTS = """forks forks_count open_issues open_issues_count size stargazers_count watchers
    watchers_count network_count subscribers_count"""
_REPOSITORY_FLAGS = "fork has_downloads has_projects has_wiki has_pages has_discussions disabled"


def number_for(name):
    return zlib.crc32(name.encode()) >> 8


def _node(kind, id, url, links=""):
    own = {"id": id, "node_id": f"{kind}_{id}", "url": url, "html_url": url.replace("/api/v3/repos", "")}
    return own | {f"{name}_url": f"{url}/{name}" for name in links.split()}


def _nulls(names):
    return dict.fromkeys(names.split())


def _hrefs(url, names):
    return {name: {"href": url} for name in names.split()}


def user(hub, login):
    login = "ghost" if login in hub.deleted_users else login
    return _node("U", hub.account_id(login), f"{hub.api_url}/users/{login}", _USER_LINKS) | {
        "login": login,
        "type": "Bot" if login.endswith("[bot]") else "User",
        "gravatar_id": "",
        "site_admin": False,
    }


def author(hub, login):
    return None if login in hub.deleted_users else user(hub, login)


def profile(hub, login):
    counts = dict.fromkeys(["followers", "following", "public_gists", "public_repos"], 0)
    return user(hub, login) | _nulls("bio blog company email hireable location name") | counts | _DATES


def app(hub, id):
    slug = {APP_ID: APP_SLUG, ACTIONS_APP_ID: "github-actions"}.get(id, "outside-ci")
    return (
        _node("A", id, f"{hub.url}/apps/{slug}", "external")
        | _DATES
        | {
            "slug": slug,
            "name": slug,
            "owner": user(hub, "acme"),
            "description": None,
            "permissions": {},
            "events": [],
        }
    )


def installation(hub, owner):
    id = hub.installation_id(owner)
    url = f"{hub.url}/settings/installations/{id}"
    return (
        _node("I", id, url, "access_tokens repositories")
        | _DATES
        | {
            **_nulls("single_file_name suspended_by"),
            "suspended_at": hub.registration.suspended_at,
            "app_id": APP_ID,
            "app_slug": APP_SLUG,
            # The description wants an account to be a user and an enterprise at once.
            "account": user(hub, owner) | _DATES | {"name": owner, "slug": owner},
            "target_id": number_for(owner),
            "target_type": "Organization",
            "repository_selection": "selected",
            "permissions": hub.registration.accepted or hub.permissions,
            "events": [],
        }
    )


def repository(repo, owner=None):
    owner = owner or repo.owner
    full_name = f"{owner}/{repo.short_name}"
    id = repo.id if owner == repo.owner else number_for(full_name)
    return _node("R", id, f"{repo.hub.api_url}/repos/{full_name}", _REPOSITORY_LINKS) | {
        **_DATES,
        **_nulls("description homepage language mirror_url license"),
        **dict.fromkeys(_REPOSITORY_COUNTS.split(), 0),
        **dict.fromkeys(_REPOSITORY_FLAGS.split(), False),
        "name": repo.short_name,
        "full_name": full_name,
        "owner": user(repo.hub, owner) | {"type": repo.owner_type},
        "private": repo.private,
        "archived": repo.archived,
        "has_issues": True,
        "default_branch": repo.git.default_branch,
        "pushed_at": _LONG_AGO,
        "allow_squash_merge": "squash" in repo.merge_methods,
        "allow_merge_commit": "merge" in repo.merge_methods,
        "allow_rebase_merge": "rebase" in repo.merge_methods,
        "squash_merge_commit_message": repo.squash_message,
        "web_commit_signoff_required": repo.sign_off,
    }


def label(repo, name):
    return _node("L", number_for(name), f"{repo.api_url}/labels/{number_for(name)}") | {
        **_nulls("archived_at archived_by"),
        "description": "",
        "name": name,
        "color": "ededed",
        "default": False,
    }


def _conversation(repo, found):
    return _nulls("assignee milestone") | {
        "number": found.number,
        "html_url": repo.html_url(found),
        "title": found.title,
        "body": found.body,
        "user": user(repo.hub, found.author),
        "state": "open" if found.open else "closed",
        "locked": False,
        "labels": [label(repo, name) for name in found.labels],
        "comments": len(found.comments),
        "author_association": "NONE",
        "created_at": stamp(found.at),
        "updated_at": stamp(found.updated[0]),
        "closed_at": None if found.open else stamp(found.updated[0]),
    }


def issue(repo, found):
    url = f"{repo.api_url}/issues/{found.number}"
    shape = _node("I", found.id, url, "comments events labels") | _conversation(repo, found)
    if found.pull:
        shape["pull_request"] = dict.fromkeys(["url", "html_url", "diff_url", "patch_url"], url)
    return shape | {"repository_url": repo.api_url}


def pull(repo, found):
    def end(branch, sha, owner):
        where = {
            "repo": repository(repo, owner) | {"pushed_at": stamp(found.pull.pushed_at)},
            "user": user(repo.hub, owner),
        }
        return {"label": f"{owner}:{branch}", "ref": branch, "sha": sha, **where}

    url, its = f"{repo.api_url}/pulls/{found.number}", found.pull
    links = "comments commits diff issue patch review_comment review_comments statuses"
    return (
        _node("PR", found.id, url, links)
        | _conversation(repo, found)
        | {
            **_nulls("auto_merge merged_by mergeable"),
            **dict.fromkeys(["additions", "deletions", "changed_files", "commits", "review_comments"], 0),
            "_links": _hrefs(url, "comments commits statuses html issue review_comments review_comment self"),
            "head": end(its.branch, its.head, its.fork or repo.owner),
            "base": end(its.base, repo.git.head(its.base), repo.owner),
            "draft": its.draft,
            "merged": its.merge_commit is not None,
            "merged_at": stamp(found.updated[0]) if its.merge_commit else None,
            "merge_commit_sha": its.merge_commit,
            "mergeable_state": "unknown",
            "maintainer_can_modify": its.allows_push,
        }
    )


def comment(repo, found):
    return _node("C", found.id, f"{repo.api_url}/issues/comments/{found.id}", "issue") | {
        "user": author(repo.hub, found.author),
        "body": found.body,
        "author_association": "NONE",
        "created_at": stamp(found.at),
        "updated_at": stamp(found.edited_at or found.at),
        "performed_via_github_app": app(repo.hub, APP_ID) if found.author == APP_LOGIN else None,
    }


def reaction(repo, found, content):
    return {
        "id": found.id,
        "node_id": f"R_{found.id}",
        "user": user(repo.hub, APP_LOGIN),
        "content": content,
        "created_at": stamp(repo.hub.clock()),
    }


def thread_comment(repo, thread, found, commit):
    return comment(repo, found) | {
        "pull_request_review_id": None,
        "pull_request_url": repo.api_url,
        "diff_hunk": "",
        "path": thread.path,
        "line": thread.line,
        "commit_id": commit,
        "original_commit_id": commit,
        "_links": _hrefs(repo.api_url, "self html pull_request"),
    }


def event(repo, found):
    return _node("E", found.id, f"{repo.api_url}/issues/events/{found.id}") | {
        **_nulls("commit_id commit_url performed_via_github_app"),
        **({"label": {"name": found.label, "color": "ededed"}} if found.label else {}),
        "event": found.kind,
        "actor": user(repo.hub, found.actor),
        "created_at": stamp(found.at),
    }


def review(repo, found):
    return _node("PRR", found.id, f"{repo.api_url}/reviews/{found.id}", "pull_request") | {
        "user": author(repo.hub, found.author),
        "body": found.body,
        "state": found.state,
        "commit_id": found.commit,
        "submitted_at": stamp(found.at),
        "author_association": "NONE",
        "_links": _hrefs(repo.api_url, "html pull_request"),
    }


def check_run(repo, run):
    url = f"{repo.api_url}/check-runs/{run.id}"
    job_url = run.workflow and f"{repo.web_url}/actions/runs/{run.workflow.id}/job/{run.id}"
    output = {"title": run.title, "summary": run.summary, "text": None, "annotations_url": url}
    return _node("CR", run.id, url) | {
        **_nulls("started_at completed_at"),
        "name": run.name,
        "head_sha": run.commit,
        "status": run.status,
        "conclusion": run.conclusion,
        "external_id": run.external_id,
        "details_url": job_url or run.details_url,
        "check_suite": {"id": run.suite},
        "output": output | {"annotations_count": len(run.annotations)},
        "app": app(repo.hub, run.app),
        "pull_requests": [],
    }


def workflow_run(repo, run):
    links = "jobs logs check_suite cancel rerun artifacts workflow"
    return _node("WR", run.id, f"{repo.api_url}/actions/runs/{run.id}", links) | {
        **_DATES,
        **_nulls("head_branch head_commit"),
        **dict.fromkeys(["name", "display_title"], run.name),
        "path": run.path or run.name,
        **dict.fromkeys(["repository", "head_repository"], repository(repo)),
        "workflow_id": number_for(run.path or run.name),
        "check_suite_id": run.id,
        "run_number": run.id,
        "run_attempt": run.attempt,
        "event": run.event,
        "head_sha": run.commit,
        "status": run.status,
        "conclusion": run.conclusion,
        "pull_requests": [],
    }


def status(repo, found):
    return _node("S", found.id, f"{repo.api_url}/statuses/{found.id}") | {
        **_nulls("description target_url avatar_url"),
        "context": found.context,
        "state": found.state,
        "created_at": stamp(found.at),
        "updated_at": stamp(found.at),
    }


def commit(repo, sha):
    url = f"{repo.api_url}/commits/{sha}"
    inner = {"comment_count": 0, "message": "", "tree": {"sha": sha, "url": url}, "url": url}
    people = _nulls("author committer")
    return _node("C", sha, url, "comments") | people | {"sha": sha, "commit": inner | people, "parents": []}


def signed_commit(repo, sha, tree, message, *, verified):
    url = f"{repo.api_url}/git/commits/{sha}"
    person = {"name": APP_LOGIN, "email": "noreply@example.com", "date": stamp(repo.hub.clock())}
    verdict = {"verified": verified, "reason": "valid" if verified else "unsigned"}
    return _node("C", sha, url) | {
        "sha": sha,
        "author": person,
        "committer": person,
        "tree": {"sha": tree, "url": url},
        "message": message,
        "parents": [],
        "verification": _nulls("signature payload verified_at") | verdict,
    }


def protection(rules):
    names = list(rules.checks) if rules else []
    required = {
        "enforcement_level": "non_admins" if names else "off",
        "contexts": names,
        "checks": [{"context": name, "app_id": rules.checks_app} for name in names],
    }
    return {"enabled": rules is not None, "required_status_checks": required}


def ruleset(rules):
    source = {"integration_id": rules.checks_app} if rules.checks_app else {}
    checks = {
        "required_status_checks": [{"context": name, **source} for name in rules.checks],
        "strict_required_status_checks_policy": rules.up_to_date,
    }
    reviews = {
        "required_approving_review_count": rules.reviews,
        "required_review_thread_resolution": rules.resolved_threads,
        "allowed_merge_methods": list(rules.merge_methods),
        "dismiss_stale_reviews_on_push": rules.dismiss_stale_reviews,
        "require_code_owner_review": False,
        "require_last_push_approval": False,
    }
    pattern = {"operator": "regex", "pattern": rules.commit_pattern}
    listed = [
        (True, {"type": "pull_request", "parameters": reviews}),
        (rules.checks, {"type": "required_status_checks", "parameters": checks}),
        (rules.commit_pattern, {"type": "commit_message_pattern", "parameters": pattern}),
        (rules.signatures, {"type": "required_signatures"}),
        (rules.linear_history, {"type": "required_linear_history"}),
        (rules.merge_queue, {"type": "merge_queue"}),
    ]
    return [rule for applies, rule in listed if applies]
