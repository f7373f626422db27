"""Issues and pull requests."""

from starlette.responses import Response

from demo.fake_github import shapes
from demo.fake_github.model import APP_LOGIN, Refusal, invalid, not_found
from demo.fake_github.pulls import check_sizes
from demo.fake_github.routing import ISSUE, PULL, REPO, Route
from demo.site import Inline


@Route("GET", REPO + "/issues", "issues")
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


@Route("GET", ISSUE, "issues")
def _issue(ask, number):
    shape = shapes.issue(ask.repo, ask.repo.issue(number))
    labels = [label for label in shape["labels"] if not ask.hub.lag.hides("label", number, label["name"])]
    return shape | {"labels": labels}


@Route("PATCH", ISSUE, "issues")
def _update_issue(ask, number):
    ask.repo.edit(ask.repo.issue(number), APP_LOGIN, title=ask.body.get("title"), body=ask.body.get("body"))
    if "state" in ask.body:
        ask.repo.set_open(ask.repo.issue(number), ask.body["state"] == "open", APP_LOGIN)
    return _issue(ask, number)


@Route("GET", ISSUE + "/events", "issues")
def _events(ask, number):
    labellings = [event for event in ask.repo.issue(number).events if event.label]
    return ask.paged(labellings, lambda event: shapes.event(ask.repo, event))


@Route("GET", ISSUE + "/dependencies/blocked_by", "issues")
def _blockers(ask, number):
    return ask.paged(ask.repo.issue(number).blockers, lambda blocker: shapes.issue(*blocker))


@Route("GET", ISSUE + "/comments", "issues")
def _comments(ask, number):
    return ask.paged(ask.repo.issue(number).comments, lambda comment: shapes.comment(ask.repo, comment))


@Route("POST", ISSUE + "/comments", "issues", 201)
def _add_comment(ask, number):
    return shapes.comment(ask.repo, ask.repo.comment(ask.repo.issue(number), ask.body["body"], APP_LOGIN))


@Route("PATCH", REPO + "/issues/comments/{comment_id}", "issues")
def _edit_comment(ask, id):
    return shapes.comment(ask.repo, ask.repo.edit_comment(id, ask.body["body"], APP_LOGIN))


@Route("DELETE", REPO + "/issues/comments/{comment_id}", "issues")
def _delete_comment(ask, id):
    for issue in ask.repo.issues.values():
        if any(comment.id == id for comment in issue.comments):
            ask.repo.delete_comment(issue, id, APP_LOGIN)
            return Response(status_code=204)
    raise not_found()


@Route("POST", REPO + "/issues/comments/{comment_id}/reactions", "issues", 201)
def _react(ask, id):
    for issue in ask.repo.issues.values():
        for comment in issue.comments:
            if comment.id == id:
                comment.reactions.add(ask.body["content"])
                return shapes.reaction(ask.repo, comment, ask.body["content"])
    raise not_found()


@Route("POST", ISSUE + "/labels", "issues")
def _add_labels(ask, number):
    for name in ask.body["labels"]:
        ask.repo.label(ask.repo.issue(number), name, APP_LOGIN)
    return _issue(ask, number)["labels"]


@Route("DELETE", ISSUE + "/labels/{name}", "issues")
def _remove_label(ask, number, name):
    if not ask.repo.unlabel(ask.repo.issue(number), name, APP_LOGIN):
        raise Refusal(404, "Label does not exist")
    return _issue(ask, number)["labels"]


@Route("POST", REPO + "/pulls", "pull_requests", 201)
def _open_pull(ask):
    given = [ask.body.get(key) for key in ("head", "base", "title", "body")]
    return shapes.pull(ask.repo, ask.repo.pulls.open(*given, APP_LOGIN, draft=ask.body.get("draft", False)))


@Route("GET", REPO + "/pulls", "pull_requests")
def _open_pulls(ask):
    return ask.paged(
        [each for each in ask.repo.pulls.all() if each.open], lambda each: shapes.pull(ask.repo, each)
    )


@Route("GET", PULL, "pull_requests")
def _get_pull(ask, number):
    return shapes.pull(ask.repo, ask.repo.pulls.get(number))


@Route("PATCH", PULL, "pull_requests")
def _edit_pull(ask, number):
    check_sizes(ask.body.get("title"), ask.body.get("body"))
    ask.repo.edit(
        ask.repo.pulls.get(number), APP_LOGIN, title=ask.body.get("title"), body=ask.body.get("body")
    )
    if "state" in ask.body:
        ask.repo.set_open(ask.repo.pulls.get(number), ask.body["state"] == "open", APP_LOGIN)
    return shapes.pull(ask.repo, ask.repo.pulls.get(number))


@Route("GET", PULL + "/reviews", "pull_requests")
def _reviews(ask, number):
    return ask.paged(ask.repo.pulls.get(number).pull.reviews, lambda review: shapes.review(ask.repo, review))


@Route("POST", PULL + "/reviews", "pull_requests")
def _review(ask, number):
    issue, body, git = ask.repo.pulls.get(number), ask.body, ask.repo.git
    commit, comments = body.get("commit_id", issue.pull.head), body.get("comments", [])
    shown = git.commentable_lines(git.head(issue.pull.base), commit)
    for each in comments:
        check_sizes("", each["body"])
        if each.get("start_line", 0) >= each["line"]:
            raise invalid("Pull request review thread start line must precede the end line.")
        lines = range(each.get("start_line", each["line"]), each["line"] + 1)
        if not all((each["path"], line) in shown for line in lines):
            raise invalid("Pull request review thread line must be part of the diff")
    check_sizes("", body["body"])
    state = {"COMMENT": "COMMENTED", "APPROVE": "APPROVED", "REQUEST_CHANGES": "CHANGES_REQUESTED"}[
        body["event"]
    ]
    inline = [Inline(each["path"], each["line"], each["body"]) for each in comments]
    ask.repo.pulls.review(issue, state, body["body"], inline, APP_LOGIN)
    issue.pull.reviews[-1].commit = commit
    return shapes.review(ask.repo, issue.pull.reviews[-1])


@Route("POST", PULL + "/comments/{comment_id}/replies", "pull_requests", 201)
def _reply(ask, number, id):
    issue = ask.repo.pulls.get(number)
    for thread in issue.pull.threads:
        if thread.comments[0].id == id:
            return ask.repo.pulls.reply(issue, thread, ask.body["body"], APP_LOGIN)
    raise not_found()


@Route("POST", PULL + "/requested_reviewers", "pull_requests", 201)
def _request_review(ask, number):
    issue, wanted = ask.repo.pulls.get(number), ask.body.get("reviewers", [])
    if ask.body.get("team_reviewers") or any(login not in ask.repo.roles for login in wanted):
        raise Refusal(422, "Reviews may only be requested from collaborators.")
    issue.pull.reviewers.update(wanted)
    return shapes.pull(ask.repo, issue)


@Route("PUT", PULL + "/merge", "contents")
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
