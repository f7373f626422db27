"""Every HTTP route and page."""

from collections.abc import Awaitable, Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any
from urllib.parse import urlsplit

from starlette.routing import Route

from bench.growth import jobs
from bench.growth.controls import CASES
from bench.growth.installation import ENTRIES_A_STEP, Installation
from bench.growth.probes import Action, Probe
from controller.web.api.schemas import control_route
from controller.web.app import SITE_ROUTES
from controller.web.page import views
from controller.web.webhooks import PREFIX as WEBHOOKS
from policy.model.holds import Reason
from policy.people.controls import CONTROLS
from tests.support.world import FORGE
from tests.web.callers import API, APP, Caller

ONE, STEP = "/workflows/{id}", "/workflows/{id}/milestones/{mid}"
HEALTH, READINESS = "/healthz", "/readyz"
PAGES = {view.path for view in views.VIEWS}
WEBHOOK = f"{WEBHOOKS}{{forge}}"
Given = Callable[[Installation], Awaitable[dict[str, Any]]]


def listed() -> set[str]:
    routes = [route for route in SITE_ROUTES if isinstance(route, Route)]
    routed = {f"{method} {route.path}" for route in routes for method in route.methods - {"HEAD"}}
    return routed | {f"GET {HEALTH}", f"GET {READINESS}", "GET /static/{name}", f"POST {WEBHOOK}"}


async def _send(caller: Caller, method: str, url: str, status: int | None = None, **more: Any) -> None:
    response = await caller.http.request(method, url, **more)
    assert response.status_code == status if status else response.is_success, (url, response.text)


async def _nothing(at: Installation) -> dict[str, Any]:
    return {}


def _request(
    name: str,
    grows_with: str = "",
    query: str = "",
    *,
    given: Given = _nothing,
    by_colleague: bool = False,
    variant: str = "",
) -> Probe:
    """`given` has values for the path and the query, and the body as `json`."""
    method, path = name.split()

    async def arrange(at: Installation) -> Action:
        values = {"id": at.id, "mid": at.written, **await given(at)}
        caller = at.colleague if by_colleague else at.callers.admin
        return partial(_send, caller, method, (path + query).format(**values), json=values.get("json"))

    about = " ".join(filter(None, (variant or query, "as a colleague" if by_colleague else "")))
    return Probe("pages" if path in PAGES else "routes", name, arrange, about, grows_with)


async def _last_step(at: Installation) -> dict[str, Any]:
    return {"mid": at.steps[-1]}


async def _family(at: Installation) -> dict[str, Any]:
    return {"id": at.family}


async def _evaluation(at: Installation) -> dict[str, Any]:
    return {"id": at.evaluation, "after": await at.newest_event()}


async def _one_attempt(at: Installation) -> dict[str, Any]:
    return {"id": f"{at.evaluation}-1"}


async def _one_step_behind(at: Installation) -> dict[str, Any]:
    return {"after": await at.newest_event() - ENTRIES_A_STEP}


def _reads() -> Iterator[Probe]:
    for path in (f"{API}/workflows", "/"):
        yield _request(f"GET {path}", "the families shown" if path in PAGES else "")
        yield _request(f"GET {path}", "repositories shown", by_colleague=True)
    for query in ("status=open&limit=20", "status=ended", f"repository={APP}", "offset=400"):
        yield _request(f"GET {API}/workflows", query=f"?{query}")
    for word in ("the", "nowhere", "1234"):
        yield _request(f"GET {API}/workflows", "titles searched", f"?search={word}")
    for path in (HEALTH, READINESS, "/openapi.json", "/login", "/counter"):
        yield _request(f"GET {path}")
    yield _request("GET /needs-you", query="?limit=20")  # The usual installation has no more.
    for path in (ONE, f"{ONE}/pr-stats", f"{ONE}/events", "/tools", "/models"):
        yield _request(f"GET {API}{path}")
    for path in (f"{ONE}/plan", f"{ONE}/review", f"{ONE}/report", STEP):
        yield _request(f"GET {path}")
    yield _request(f"GET {API}{ONE}", by_colleague=True)
    yield _request(f"GET {ONE}/changes", query="?after={after}", given=_one_step_behind)
    for grows_with, paths in {
        "milestones": (f"{API}{ONE}/timeline", ONE),
        "forks": (f"{API}{ONE}/forks",),
        "the requirement": (f"{ONE}/definition",),
        "the diff": (f"{API}{ONE}/pr-diff", f"{API}{ONE}/patch", f"{API}{STEP}/diff", f"{ONE}/diff", f"{STEP}/diff"),
        "repositories": (f"{API}/repositories", "/new"),
        "the period's work": (f"{API}/insights", "/insights", "/metrics"),
        "a page of the log": (f"{API}/audit",),
        "tokens": (f"{API}/tokens", "/tokens"),
    }.items():  # fmt: skip
        yield from (_request(f"GET {path}", grows_with) for path in paths)
    yield _request(f"GET {API}/insights", "the period's work", by_colleague=True)
    for path in (f"{API}{STEP}/session", f"{STEP}/session"):
        yield _request(f"GET {path}", query="?limit=200", given=_last_step)
    for path in (f"{API}{ONE}", ONE):
        yield _request(f"GET {path}", "children", given=_family, variant="of a split issue")
        yield _request(f"GET {path}", "attempts", given=_evaluation, variant="of an evaluation")
        yield _request(f"GET {path}", given=_one_attempt, variant="of one attempt")
    yield _request(
        f"GET {ONE}/changes", "attempts", "?after={after}", given=_evaluation, variant="of an evaluation"
    )
    yield _request(f"GET {ONE}/scorecard", "attempts", given=_evaluation)
    yield _request(f"GET {API}/insights", "the period's work", "?days=366")


async def _stream(at: Installation, *, resumes: bool) -> Action:
    headers = {"Last-Event-ID": str((await _one_step_behind(at))["after"])} if resumes else {}

    async def first_event() -> None:
        async with at.callers.admin.stream(at.id, **headers) as events:
            assert (await anext(events))["name"] == "connected"
            assert (await anext(events))["sent_id"]
            await events.aclose()

    return first_event


async def _requirement(at: Installation) -> dict[str, Any]:
    return {"json": {"repository": APP, "requirement": at.requirement()}}


async def _issues(at: Installation, *, many: bool) -> dict[str, Any]:
    count = at.batch_size if many else 1
    numbers = [await at.world.site.open_issue("Accept days", "As in `2d`.") for _ in range(count)]
    return {"json": {"repository": APP, "issues": numbers}}


async def _pull(at: Installation) -> dict[str, Any]:
    number, head = await jobs.open_pull(at)
    return {"json": {"repository": APP, "pull": number, "head": head, "pipeline": "review"}}


async def _controlled(at: Installation, name: str) -> dict[str, Any]:
    state, body = CASES[name]
    return {"id": at.subject(*state), "json": body}


async def _spare(at: Installation, reason: Reason, step: int = 0) -> dict[str, Any]:
    id, steps = at.spare(reason)
    return {"id": id, "mid": steps[step]}


async def _spare_batch(at: Installation) -> dict[str, Any]:
    return {"batch": at.spare_batch()}


async def _colleagues_token(at: Installation) -> dict[str, Any]:
    return {"token": (await at.colleague.send("POST", "tokens", {"name": "Brief"})).json()["id"]}


async def _token_name(at: Installation) -> dict[str, Any]:
    return {"json": {"name": "Script"}}


def _writes() -> Iterator[Probe]:
    create = f"POST {API}/workflows"
    yield _request(create, "the requirement", given=_requirement, variant="from text")
    yield _request(create, given=partial(_issues, many=False), variant="from an issue")
    yield _request(create, "issues", given=partial(_issues, many=True), variant="as a batch")
    yield _request(create, "comments", given=_pull, variant="for a pull request")
    for name in CONTROLS:
        yield _request(f"POST {API}{ONE}/{control_route(name)}", given=partial(_controlled, name=name))
    yield _request(f"POST {API}{STEP}/fork", "milestones", given=_last_step)
    yield _request(f"POST {API}{STEP}/cancel", "milestones", given=partial(_spare, reason=Reason.IN_REVIEW))
    yield _request(f"DELETE {API}{ONE}", "milestones", given=partial(_spare, reason=Reason.DONE))
    yield _request(f"DELETE {API}/batches/{{batch}}", "workflows in it", given=_spare_batch)
    yield _request(f"POST {API}/tokens", given=_token_name)
    yield _request(f"DELETE {API}/tokens/{{token}}", given=_colleagues_token, by_colleague=True)


async def _webhook(at: Installation) -> Action:
    forge = at.world.site
    forge.send_webhooks_to(f"{at.world.url}{WEBHOOKS}{FORGE}")
    await forge.comment(at.real.subject.issue, "Thank you.")
    (delivery,) = forge.github.webhooks.pending
    forge.send_webhooks_to(None)
    content = {"content": delivery.body, "headers": delivery.headers}
    return partial(_send, at.callers.admin, "POST", f"{WEBHOOKS}{FORGE}", 202, **content)


async def _static(at: Installation) -> Action:
    return partial(_send, at.callers.admin, "GET", "/static/page.css")


def _browser(at: Installation) -> Caller:
    return at.callers.nobody(Origin=at.world.url)


async def _login(at: Installation) -> Action:
    return partial(_send, _browser(at), "POST", "/login", 303, data={"token": at.callers.admin_token})


async def _logout(at: Installation) -> Action:
    browser = _browser(at)
    await _send(browser, "POST", "/login", 303, data={"token": at.callers.admin_token})
    return partial(_send, browser, "POST", "/logout", 303)


async def _to_forge(at: Installation) -> Action:
    return partial(_send, _browser(at), "GET", f"/login/with/{FORGE}", 303)


async def _from_forge(at: Installation) -> Action:
    browser, url = _browser(at), f"/login/with/{FORGE}"
    while urlsplit(url).path != "/login/callback":
        url = (await browser.http.get(url)).headers["location"]
    return partial(_send, browser, "GET", url, 303)


def probes() -> Iterator[Probe]:
    stream = Probe("routes", f"GET {API}{ONE}/events/stream", partial(_stream, resumes=False), "to an event")
    yield from (stream, replace(stream, arrange=partial(_stream, resumes=True), variant="resumed"))
    yield from _reads()
    for name, arrange in {
        "GET /static/{name}": _static,
        "POST /login": _login,
        "POST /logout": _logout,
        "GET /login/with/{forge}": _to_forge,
        "GET /login/callback": _from_forge,
        f"POST {WEBHOOK}": _webhook,
    }.items():
        yield Probe("routes", name, arrange)
    yield from _writes()
