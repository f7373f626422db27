"""The gateway over HTTP, between a client and a provider that are both on loopback."""

import asyncio
import io
import json
import socket
from functools import partial

import pytest
from aiohttp import web
from structlog.testing import capture_logs

from sandbox.gateway.meter import Spend
from sandbox.gateway.provider import Rates
from sandbox.gateway.upstream import MAX_BYTES
from tests.gateway.rig import BODY, EVENTS, KEY
from tests.support.model_wire import ERRORS, event


async def test_the_key_replaces_the_token_and_only_listed_headers_cross(rig):
    await rig.open(headers=["x-own"])
    sent = {"anthropic-beta": "b", "x-own": "1", "openai-organization": "other", "cookie": "c=d"}
    response = await rig.send("/v1/messages?beta=true&leak=1", headers=sent)
    assert (await response.json())["content"][0]["text"] == "Hello"
    await rig.status()

    (first, connection), (second, same_connection) = rig.seen
    assert (first.path_qs, first.headers["x-api-key"]) == ("/v1/messages", KEY)
    assert [name for name in sent if name in first.headers] == ["anthropic-beta", "x-own"]
    assert rig.session.token not in str(first.headers) and "cookie" not in second.headers
    assert "x-org" not in response.headers and "set-cookie" not in response.headers
    assert connection == same_connection


@pytest.mark.parametrize(
    ("dialect", "base", "route", "path"),
    [
        ("anthropic", "{}/v1/", "messages", "/v1/messages"),
        ("anthropic", "{}/apps/anthropic", "messages", "/apps/anthropic/v1/messages"),
        ("openai", "{}", "responses", "/v1/responses"),
        ("openai", "{}/api/v4?api-version=1", "chat/completions", "/api/v4/chat/completions?api-version=1"),
    ],
)
async def test_any_usual_form_of_base_url_works(rig, dialect, base, route, path):
    await rig.open(base, dialect)
    await rig.status(f"/v1/{route}")
    assert rig.seen[0][0].path_qs == path


async def test_the_operators_proxy_carries_the_request(rig):
    await rig.open("http://models.invalid", proxied=True)
    assert await rig.status() == 200
    assert rig.seen[0][0].headers["host"] == "models.invalid"


@pytest.mark.parametrize(
    ("options", "status"),
    [
        ({"headers": {"x-api-key": KEY}}, 401),
        ({"headers": {"x-api-key": "é"}}, 401),
        ({"path": "/v1/files"}, 404),
        ({"path": "/v1/messages/batches"}, 404),
        ({"path": "/v1/responses"}, 404),
        ({"method": "GET"}, 404),
        ({"json": BODY | {"model": "unpriced"}}, 400),
        ({"json": BODY | {"tools": [{"type": "web_fetch_20250910"}]}}, 400),
        ({"json": BODY, "compress": "gzip"}, 400),
    ],
)
async def test_a_refused_request_reaches_neither_meter_nor_provider(rig, options, status):
    await rig.open()
    assert await rig.status(**options) == status
    assert (rig.seen, rig.ledger.reserved) == ([], [])
    assert await rig.status() == 200


async def test_an_oversized_request_is_an_overflow(rig):
    await rig.open()
    assert await rig.status(data=io.BytesIO(bytes(MAX_BYTES + 1))) == 413
    assert (rig.session.fault.kind, rig.seen) == ("overflow", [])


async def test_with_no_model_set_the_first_request_fixes_it(rig):
    await rig.open(model=None)
    assert [await rig.status(json=BODY | {"model": name}) for name in "aba"] == [200, 400, 200]


@pytest.mark.parametrize(
    ("model", "status"),
    [
        ("claude-opus-4-8", 200),
        ("claude-of-next-year", 400),
        ("claude-opus-4-8:online", 400),
        ("gpt-4o-search-preview", 400),
        ("sonar", 400),
    ],
)
async def test_another_model_needs_a_listed_price_and_no_search_of_its_own(rig, model, status):
    await rig.open(provider={"rates": Rates(input=0, output=0)})
    assert [await rig.status(), await rig.status(json=BODY | {"model": model})] == [200, status]
    await rig.session.close()
    assert [charge.cost_usd > 0 for charge in rig.ledger.charges] == [False, True][: len(rig.seen)]


@pytest.mark.parametrize(("header", "requests"), [("x-api-key", 2), ("authorization", 3)])
async def test_the_key_goes_in_the_one_header_that_the_server_reads(rig, header, requests):
    async def answer(request):
        is_right = [name for name in ("x-api-key", "authorization") if name in request.headers] == [header]
        return await rig.whole(request) if is_right else web.json_response({}, status=401)

    rig.answer = answer
    await rig.open()
    assert ([await rig.status(), await rig.status()], len(rig.seen)) == ([200, 200], requests)


async def test_the_operators_headers_are_added_and_not_echoed(rig):
    own = {
        "anthropic-workspace-id": "wrkspc_1",
        "anthropic-beta": "ours",
        "relay-auth": "Bearer dummy-of-the-relay",
    }
    rig.fails(400, {"error": {"message": "Unknown token dummy-of-the-relay"}})
    await rig.open(provider={"headers": own})
    response = await rig.send(headers={"anthropic-beta": "theirs", "anthropic-workspace-id": "other"})
    assert {name: rig.seen[0][0].headers[name] for name in own} == own | {"anthropic-beta": "theirs,ours"}
    assert "dummy-of-the-relay" not in await response.text()


async def test_a_dropped_field_is_logged_once_without_its_value(rig):
    await rig.open()
    body = BODY | {"novelty": "private", "messages": [{"role": "user", "content": "Hi", "mood": "private"}]}
    with capture_logs() as logs:
        assert [await rig.status(json=body) for _ in range(2)] == [200, 200]
    assert [line["fields"] for line in logs] == [["messages.mood", "novelty"]]


async def test_idle_connections_cannot_use_up_the_services_descriptors(rig):
    await rig.open()
    idle = [await asyncio.open_connection(*rig.serve) for _ in range(100)]
    for _, writer in idle:
        rig.stack.callback(writer.close)
    assert await asyncio.wait_for(idle[-1][0].read(), 10) == b""


async def test_the_token_dies_with_the_session(rig):
    await rig.open()
    await rig.session.close()
    assert (await rig.status(), rig.seen) == (400, [])


async def test_a_stream_flows_before_it_ends_and_does_not_wait_for_the_settlement(rig):
    rig.answer, settle, may_settle = rig.in_two_halves, rig.ledger.settle, asyncio.Event()

    async def slowly(*arguments):
        await may_settle.wait()
        await settle(*arguments)

    rig.ledger.settle = slowly
    await rig.open()
    response = await rig.send()
    assert await response.content.readexactly(len(EVENTS[0])) == EVENTS[0]
    rig.go_on.set()
    assert await response.content.read() == b"".join(EVENTS[1:])

    may_settle.set()
    await rig.session.close()
    assert rig.ledger.settled == {0: Spend(10, 20, 30, 40, pytest.approx(0.000489))}


async def test_hanging_up_does_not_hide_usage(rig):
    rig.answer = rig.in_two_halves
    await rig.open()
    (await rig.send()).close()
    rig.go_on.set()
    await rig.status()
    assert rig.ledger.settled[0].output_tokens == 20


async def test_a_reply_that_breaks_off_is_charged_what_was_reported(rig):
    rig.answer = partial(rig.in_two_halves, hang_up=True)
    await rig.open()
    response = await rig.send()
    rig.go_on.set()
    await response.read()
    await rig.session.close()
    assert (rig.session.fault.kind, rig.session.was_served) == ("busy", False)
    assert rig.ledger.settled == {0: Spend(10, 1, 30, 40, pytest.approx(0.000204))}


async def test_a_reply_still_running_at_the_end_is_charged_too(rig):
    rig.answer = rig.in_two_halves
    await rig.open()
    async with await rig.send():
        await rig.session.close()
    assert rig.ledger.charged == 10 + 1 + 30 + 40


async def test_a_reservation_that_comes_after_the_end_is_given_back(rig):
    reserve, began = rig.ledger.reserve, asyncio.Event()

    async def slowly(likely):
        began.set()
        await rig.go_on.wait()
        return await reserve(likely)

    rig.ledger.reserve = slowly
    await rig.open()
    request = asyncio.create_task(rig.status())
    await began.wait()
    asyncio.get_running_loop().call_soon(rig.go_on.set)
    await rig.session.close()
    assert (rig.ledger.settled, rig.seen, await request) == ({0: Spend()}, [], 400)


async def test_a_provider_that_cannot_be_reached_costs_nothing(rig):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        await rig.open(f"http://127.0.0.1:{deaf.getsockname()[1]}")
        await rig.status()
    await rig.session.close()
    assert (rig.session.fault.kind, rig.ledger.settled) == ("busy", {0: Spend()})


async def test_a_page_in_place_of_a_reply_is_rejected_and_keeps_its_estimate(rig):
    rig.fails(200, f"<html>{KEY}</html>")
    await rig.open()
    assert KEY not in await (await rig.send()).text()
    await rig.session.close()
    assert (rig.session.fault.kind, rig.ledger.settled) == ("rejected", {})


@pytest.mark.parametrize("case", ["busy", "quota", "bad_key"])
async def test_after_a_final_error_nothing_more_is_forwarded(rig, case):
    rig.fails(*ERRORS["anthropic"][case])
    await rig.open()
    assert [await rig.status() for _ in range(3)] == [400] * 3
    assert (rig.session.fault.kind, rig.session.halted.is_set()) == (case, True)
    assert len(rig.seen) == (2 if case == "bad_key" else 1)  # The key is tried in either header.
    assert rig.ledger.settled == {0: Spend()}


async def test_an_overflow_is_passed_on_and_forgotten_once_the_agent_recovers(rig):
    status, body = ERRORS["anthropic"]["overflow"]
    rig.fails(status, body)
    await rig.open()
    assert await (await rig.send()).json() == body
    await rig.status(json=BODY | {"model": "older"})
    assert rig.session.fault.kind == "overflow"
    rig.answer = rig.whole
    await rig.status()
    assert rig.session.fault is None


ECHO = {"error": {"type": "invalid_request_error", "message": f"Bad header {KEY}"}}


@pytest.mark.parametrize(
    ("status", "body", "content_type"),
    [
        (400, json.dumps(ECHO).replace("/", "\\/"), "application/json"),
        (400, f"Bad header {KEY}", "text/plain"),
        (200, json.dumps(ECHO), "application/json"),
        (200, event("error", **ECHO), "text/event-stream"),
    ],
)
async def test_an_echoed_key_reaches_neither_the_agent_nor_the_report(rig, status, body, content_type):
    rig.fails(status, body, content_type=content_type)
    await rig.open()
    text = await (await rig.send()).text()
    assert "error" in text
    assert "key-of-this-test" not in text + rig.session.fault.detail


@pytest.mark.parametrize(
    ("name", "value", "echo"),
    [
        ("x-tenant", "dummy-of-the-tenant", "dummy-of-the-tenant"),
        ("x-tenant", "swordfish", "swordfish"),
        ("x-relay", "Bearer dummy-of-the-relay", "dummy-of-the-relay"),
        ("cookie", "sid=dummy-session; theme=dark", "dummy-session"),
        ("x-config", '{"id":"dummy-in-json"}', "dummy-in-json"),
    ],
)
async def test_an_echoed_header_is_masked_whatever_its_name(rig, name, value, echo):
    rig.fails(400, {"error": {"type": "invalid_request_error", "message": f"Unknown: {echo}"}})
    await rig.open(provider={"headers": {name: value}})
    text = await (await rig.send()).text()
    assert "Unknown: [key]" in text and echo not in text + rig.session.fault.detail


async def test_a_redirect_is_not_followed(rig):
    rig.fails(307, "", headers={"location": "/elsewhere"})
    await rig.open()
    await rig.status()
    assert (rig.session.fault.kind, len(rig.seen)) == ("rejected", 1)


async def test_a_budget_that_cannot_be_read_refuses(rig):
    async def broken(likely):
        raise OSError("the database is gone")

    rig.ledger.reserve = broken
    await rig.open()
    assert (await rig.status(), rig.session.fault.kind, rig.seen) == (400, "budget", [])


async def test_parallel_requests_far_dearer_than_their_estimates_pass_the_budget_by_less_than_one(rig):
    rig.fails(200, {"usage": {"input_tokens": 1000}})
    rig.ledger.room = 3500
    await rig.open()
    statuses = await asyncio.gather(*(rig.status() for _ in range(20)))
    assert (statuses.count(200), rig.ledger.charged, rig.session.fault.kind) == (4, 4000, "budget")
