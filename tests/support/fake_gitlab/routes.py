"""The REST routes that concern a project. Each takes the call and what its pattern captured."""

import re
from base64 import b64encode
from datetime import datetime

from starlette.responses import JSONResponse, Response

from tests.support.fake_gitlab.records import Refusal
from tests.support.fake_gitlab.replies import time
from tests.support.fake_gitlab.text import closed_issues

ROUTES = []
_ON = r"/(issues|merge_requests)/(\d+)"
_REQUEST = r"/(merge_requests)/(\d+)"


def route(method, pattern):
    def register(handler):
        ROUTES.append((method, pattern, handler))
        return handler

    return register


def found(thing):
    if thing is None:
        raise Refusal(404, "404 Not found")
    return thing


def _all(call, kind):
    return call.project.issues if kind == "issues" else call.project.requests


def _one(call, kind, iid):
    is_hidden = kind == "merge_requests" and call.project.lag.hides("pull", int(iid))
    return found(None if is_hidden else _all(call, kind).get(int(iid)))


@route("GET", "")
def project(call):
    return call.show.project()


@route("GET", r"/members/all/(\d+)")
def member(call, number):
    user = found(
        next((user for user in call.project.users.values() if user.id == int(number) and user.level), None)
    )
    return {**call.show.user(user.username), "access_level": user.level}


@route("GET", "/labels")
def labels(call):
    wanted = call.query.get("search", "").lower()
    return [{"name": label} for label in sorted(call.project.labels) if wanted in label.lower()]


@route("POST", "/labels")
def add_label(call):
    if not re.fullmatch("#[0-9a-f]{6}", call.body["color"]):
        raise Refusal(400, "color must be a valid color code")
    if call.body["name"] in call.project.labels:
        raise Refusal(409, "Label already exists")
    call.project.labels.add(call.body["name"])
    return {"name": call.body["name"]}


@route("GET", "/approval_rules")
def approval_rules(call):
    required = found(call.project.approvals_required or None)
    return [{"rule_type": "any_approver", "approvals_required": required, "protected_branches": []}]


@route("GET", "/protected_branches")
def protected_branches(call):
    return call.project.protected_branches


@route("GET", "/push_rule")
def push_rule(call):
    return JSONResponse(call.project.push_rule)


@route("GET", "/uploads/([^/]+)/([^/]+)")
def upload(call, secret, name):
    return Response(found(call.project.uploads.get((secret, name))), media_type="application/octet-stream")


@route("GET", "/repository/branches/([^/]+)")
def branch(call, name):
    git = call.project.git
    is_protected = name == git.default_branch or bool(call.project.protection_of(name))
    return {"name": name, "commit": {"id": found(git.head(name))}, "protected": is_protected}


@route("GET", "/repository/files/([^/]+)")
def file(call, path):
    text = found(call.project.git.file(call.query["ref"], path))
    return {"encoding": "base64", "content": b64encode(text.encode()).decode()}


@route("GET", "/repository/commits/([^/]+)")
def commit(call, sha):
    return {
        "id": sha,
        "parent_ids": call.project.git.commits("-1", found(call.project.git.resolve(sha)))[0].parents,
    }


@route("GET", "/(issues|merge_requests)")
def listing(call, kind):
    query = call.query
    since = datetime.fromisoformat(query["updated_after"]).timestamp() if "updated_after" in query else 0
    return [
        call.show.issuable(one)
        for one in reversed(_all(call, kind).values())
        if query.get("state", "all") in ("all", one.state)
        and one.updated >= since
        and ("labels" not in query or set(query["labels"].split(",")) <= set(one.labels))
        and ("source_branch" not in query or query["source_branch"] == one.source)
    ]


@route("GET", _ON)
def issuable(call, kind, iid):
    on = _one(call, kind, iid)
    reply = call.show.issuable(on)
    if kind == "merge_requests":
        on.checked = True  # Asking starts the check, whose result the next request sees.
    return reply


@route("PUT", _ON)
def update(call, kind, iid):
    on, body = _one(call, kind, iid), call.body
    if on.is_being_written:
        raise Refusal(409, "409 Conflict: Resource lock")
    add, remove = (
        list(filter(None, body.get(key, "").split(","))) for key in ("add_labels", "remove_labels")
    )
    state = {"close": "closed", "reopen": "opened"}.get(body.get("state_event"))
    words = {key: body.get(key) for key in ("title", "description")}
    if "reviewer_ids" in body:
        names = {user.id: name for name, user in call.project.users.items()}
        call.project.set_reviewers(on, call.by, [names[id] for id in body["reviewer_ids"]])
    if "squash" in body:
        on.squash = body["squash"]
    call.project.update(on, call.by, add=add, remove=remove, state=state, **words)
    return call.show.issuable(on)


@route("GET", f"{_ON}/resource_label_events")
def label_events(call, kind, iid):
    return [
        {
            "id": number,
            "action": action,
            "label": {"name": label},
            "user": call.show.user(by),
            "created_at": time(at),
        }
        for number, action, label, by, at in _one(call, kind, iid).label_events
    ]


@route("GET", r"/(issues)/(\d+)/closed_by")
def closed_by(call, kind, iid):
    issue, requests = _one(call, kind, iid), call.project.requests.values()
    return [call.show.issuable(one) for one in requests if issue.iid in closed_issues(one.description or "")]


@route("GET", r"/(issues)/(\d+)/links")
def links(call, kind, iid):
    blockers = (call.project.issues[number] for number in _one(call, kind, iid).blocked_by)
    return JSONResponse([{**call.show.issuable(one), "link_type": "is_blocked_by"} for one in blockers])


@route("GET", f"{_ON}/notes")
def notes(call, kind, iid):
    oldest_first = [call.show.note(note) for note in _one(call, kind, iid).notes]
    return oldest_first if call.query.get("sort") == "asc" else oldest_first[::-1]


@route("POST", rf"{_ON}(?:/discussions/(\w+))?/notes")
def add_note(call, kind, iid, discussion):
    note = call.project.comment(_one(call, kind, iid), call.by, call.body["body"], discussion=discussion)
    return call.show.note(note) if note else JSONResponse({"commands_changes": {}, "summary": []}, 202)


@route("PUT", rf"{_ON}/notes/(\d+)")
def edit_note(call, kind, iid, number):
    on = _one(call, kind, iid)
    note = found(next((note for note in on.notes if note.id == int(number)), None))
    call.project.edit_comment(on, note, call.by, call.body["body"])
    return call.show.note(note)


@route("DELETE", rf"{_ON}/notes/(\d+)")
def delete_note(call, kind, iid, number):
    on = _one(call, kind, iid)
    on.notes.remove(found(next((note for note in on.notes if note.id == int(number)), None)))
    return Response(status_code=204)


@route("POST", rf"{_ON}/notes/(\d+)/award_emoji")
def award_emoji(call, kind, iid, number):
    note = found(next((note for note in _one(call, kind, iid).notes if note.id == int(number)), None))
    note.reactions.add(call.body["name"])
    return {"id": note.id, "name": call.body["name"], "awardable_id": note.id, "awardable_type": "Note"}


@route("GET", f"{_REQUEST}/discussions")
def discussions(call, kind, iid):
    grouped = {}
    for note in _one(call, kind, iid).notes:
        grouped.setdefault(note.discussion, []).append(call.show.note(note))
    return [
        {"id": key, "individual_note": not said[0]["type"], "notes": said} for key, said in grouped.items()
    ]


@route("GET", f"{_REQUEST}/versions")
def versions(call, kind, iid):
    """Only the newest."""
    request = _one(call, kind, iid)
    refs = {key.replace("_", "_commit_"): sha for key, sha in call.show.diff_refs(request).items()}
    return [{**refs, "created_at": time(request.pushed_at)}]


@route("POST", f"{_REQUEST}/discussions")
def start_discussion(call, kind, iid):
    at = call.body["position"]
    shown = call.project.git.commentable_lines(at["start_sha"], at["head_sha"])
    if shown.get((at["new_path"], at["new_line"])) != (at["old_path"], at.get("old_line")):
        raise Refusal(400, '400 Bad request - Note {:line_code=>["must be a valid line code"]}')
    note = call.project.comment(
        _one(call, kind, iid), call.by, call.body["body"], type="DiffNote", position=at
    )
    return {"id": note.discussion, "notes": [call.show.note(note)]}


@route("PUT", rf"{_REQUEST}/discussions/(\w+)")
def resolve(call, kind, iid, discussion):
    for note in found(
        [note for note in _one(call, kind, iid).notes if note.discussion == discussion] or None
    ):
        note.resolved, note.resolved_by = call.body["resolved"], call.by if call.body["resolved"] else None
    return {"id": discussion}


@route("POST", "/merge_requests")
def open_request(call):
    given = [call.body.get(key) for key in ("source_branch", "target_branch", "title", "description")]
    return call.show.issuable(call.project.open_request(call.by, *given))


@route("GET", f"{_REQUEST}/approvals")
def approvals(call, kind, iid):
    return {"approved_by": [{"user": call.show.user(by)} for by in sorted(_one(call, kind, iid).approvers)]}


@route("GET", f"{_REQUEST}/reviewers")
def reviewers(call, kind, iid):
    return [
        {"user": call.show.user(by), "state": state} for by, state in _one(call, kind, iid).reviewers.items()
    ]


@route("PUT", f"{_REQUEST}/merge")
def merge(call, kind, iid):
    request, body = _one(call, kind, iid), call.body
    call.project.check_merge(request, call.by, body.get("sha"), refused_with=(405, "405 Method Not Allowed"))
    messages = {f"{key}_message": body.get(f"{key}_commit_message") for key in ("squash", "merge")}
    call.project.land(request, call.by, squash=body.get("squash") or request.squash, **messages)
    return call.show.issuable(request)


@route("POST", f"/merge_trains{_REQUEST}")
def board_train(call, kind, iid):
    request = _one(call, kind, iid)
    call.project.check_merge(request, call.by, call.body.get("sha"), refused_with=(400, "Failed to merge"))
    if request.train:
        raise Refusal(409, "Merge request is already set to Auto-Merge")
    request.train = call.project.ci.start_merged(request, "train")
    request.squash |= call.body.get("squash", False)
    return JSONResponse([{"status": "idle"}], 201)


@route("POST", f"{_REQUEST}/cancel_merge_when_pipeline_succeeds")
def leave_train(call, kind, iid):
    request = _one(call, kind, iid)
    if request.train is None or request.stuck_on_train:
        failure = {"message": "Can't cancel the automatic merge", "status": "error", "http_status": 406}
        return JSONResponse(failure, 201)
    request.train = None
    return JSONResponse({"status": "success"}, 201)


@route("GET", f"/merge_trains{_REQUEST}")
def train_car(call, kind, iid):
    return {"status": "fresh", "pipeline": call.show.pipeline(found(_one(call, kind, iid).train))}


@route("GET", f"{_REQUEST}/pipelines")
def request_pipelines(call, kind, iid):
    return [call.show.pipeline(one) for one in call.project.ci.of_request(_one(call, kind, iid))]


@route("POST", f"{_REQUEST}/pipelines")
def start_request_pipeline(call, kind, iid):
    request, runner = _one(call, kind, iid), call.project.ci.runner
    if not (started := runner and runner.start(request.sha, request.source, request)):
        raise Refusal(400, "No stages / jobs for this pipeline.")
    return call.show.pipeline(started)


@route("GET", "/pipelines")
def pipelines(call):
    return [
        call.show.pipeline(one)
        for one in reversed(call.project.ci.pipelines)
        if one.source != "parent_pipeline"
        and one.project == call.id
        and call.query.get("sha") in (None, one.sha)
    ]


@route("GET", r"/pipelines/(\d+)(?:/(jobs|bridges))?")
def pipeline(call, number, part):
    one = found(
        next(
            (one for one in call.project.ci.pipelines if (one.id, one.project) == (int(number), call.id)),
            None,
        )
    )
    if part is None:
        return {**call.show.pipeline(one), "yaml_errors": one.yaml_errors}
    kind = "build" if part == "jobs" else "bridge"
    return [call.show.job(job) for job in reversed(one.latest) if job.kind == kind]


@route("GET", "/repository/commits/([^/]+)/statuses")
def statuses(call, sha):
    return [
        call.show.status(one, job)
        for one in call.project.ci.pipelines
        for job in one.latest
        if one.sha == sha
        and call.query.get("stage") in (None, "external" if job.kind == "external" else "test")
    ]


@route("POST", "/statuses/([^/]+)")
def post_status(call, sha):
    if sha in call.project.ci.locked_commits:
        raise Refusal(409, "Another update to this commit status is in progress")
    body = call.body
    if body["state"] == "skipped" and not call.project.takes_skipped_statuses:
        return JSONResponse({"error": "state does not have a valid value"}, 400)
    details = {key: body.get(key) for key in ("description", "target_url")}
    if any(len(value or "") > 255 for value in details.values()):
        raise Refusal(400, {"description": ["is too long (maximum is 255 characters)"]})
    number = int(body["pipeline_id"]) if "pipeline_id" in body else None
    posted = call.project.ci.post_status(
        sha, call.by, body["name"], body["state"], pipeline_id=number, **details
    )
    return call.show.status(*posted)


@route("GET", r"/jobs/(\d+)/trace")
def trace(call, number):
    pipeline, job = call.project.ci.find_job(int(number))
    return Response(found(job if pipeline.project == call.id else None).log, media_type="text/plain")


@route("POST", r"/jobs/(\d+)/retry")
def retry(call, number):
    return call.show.job(call.project.ci.retry(int(number))[1])
