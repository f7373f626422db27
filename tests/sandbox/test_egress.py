"""The egress proxy, with listeners of the test's own on loopback. Names resolve from a table."""

import asyncio
import hashlib
import socket
import ssl
import subprocess
from contextlib import asynccontextmanager
from ipaddress import ip_address

import pytest
import uvloop

from sandbox import egress as egress_module
from sandbox.egress import Egress
from sandbox.launch import EGRESS_PORT, GATEWAY_PORT, Service
from sandbox.network import Network
from tests.support.sandboxes import open_sandbox, output_of, shell, until

BODY = bytes(range(256)) * 40_000


@pytest.fixture(autouse=True)
def looked_up(monkeypatch):
    real, asked = egress_module.resolve, []

    async def resolve(host):
        asked.append(host)
        if host.endswith(".test"):
            return [] if host.startswith("unknown") else [ip_address("127.0.0.1")]
        assert host in ("localhost", "127.0.0.1", "::ffff:7f00:1", "::ffff:127.0.0.1", "2130706433")
        return await real(host)

    monkeypatch.setattr(egress_module, "resolve", resolve)
    return asked


@asynccontextmanager
async def listener(body=b"hello", *, tls=None, until_heard=b"\r\n\r\n", status=b"200 OK"):
    """Yields its port and all that it was sent. As a proxy would, it agrees to CONNECT."""
    heard = []

    async def answer(reader, writer):
        heard.append(await reader.readuntil(until_heard))
        if heard[-1].startswith(b"CONNECT"):
            writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
            heard.append(await reader.readuntil(until_heard))
        writer.write(
            b"HTTP/1.1 %b\r\nConnection: close\r\nContent-Length: %d\r\n\r\n%b" % (status, len(body), body)
        )
        if not tls:
            writer.write_eof()
            heard.append(await reader.read())
        writer.close()

    async with await asyncio.start_server(answer, "127.0.0.1", 0, ssl=tls) as server:
        yield server.sockets[0].getsockname()[1], heard


async def ask(egress, request):
    with socket.create_server(("127.0.0.1", 0)) as door:
        async with egress.door(door):
            reader, writer = await asyncio.open_connection(*door.getsockname())
            writer.write(request.encode())
            reply = await reader.read()
            writer.close()
            return reply


def get(authority):
    return f"GET http://{authority}/a?b HTTP/1.1\r\nHost: other.test\r\nProxy-Connection: keep-alive\r\n\r\n"


def connect(authority):
    return f"CONNECT {authority} HTTP/1.1\r\nHost: {authority}\r\n\r\nGET / HTTP/1.0\r\n\r\n"


def egress_for(*allowed, any_public=False, proxy=None, no_proxy="", **options):
    return Egress(allowed, any_public=any_public, network=Network(proxy=proxy, no_proxy=no_proxy), **options)


def through(egress):
    return {"doors": {EGRESS_PORT: egress.door}, "env": egress.env}


@pytest.mark.parametrize("request_for", [get, connect])
@pytest.mark.parametrize("new_loop", [asyncio.new_event_loop, uvloop.new_event_loop])
def test_a_listed_host_is_resolved_once_and_its_reply_arrives_whole(request_for, new_loop, looked_up):
    async def download():
        async with listener(BODY) as (port, _):
            egress = egress_for(f"registry.test:{port}")
            assert (await ask(egress, request_for(f"Registry.Test:{port}"))).endswith(b"\r\n\r\n" + BODY)
            assert (egress.used, egress.blocked) == ({f"registry.test:{port}"}, set())

    with asyncio.Runner(loop_factory=new_loop) as runner:
        runner.run(download())
    assert looked_up == ["registry.test"]


@pytest.mark.parametrize("request_for", [get, connect])
async def test_an_unlisted_host_is_named_and_not_even_looked_up(request_for, looked_up):
    egress = egress_for("registry.test")
    reply = await ask(egress, request_for("secret.stranger.test:443"))

    assert reply.startswith(b"HTTP/1.1 403") and b"secret.stranger.test" in reply and b"`egress`" in reply
    assert (egress.blocked, egress.used, looked_up) == ({"secret.stranger.test"}, set(), [])


@pytest.mark.parametrize("request_for", [get, connect])
@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "[::ffff:127.0.0.1]", "2130706433", "inner.test"])
async def test_loopback_is_refused_under_any_name(request_for, host):
    async with listener() as (port, heard):
        egress = egress_for(any_public=True, also_public=[f"{host}:{port}"])
        reply = await ask(egress, request_for(f"{host}:{port}"))

    assert reply.startswith(b"HTTP/1.1 403")
    assert not heard


async def test_only_the_judged_request_is_passed_on():
    async with listener() as (port, heard):
        host = f"registry.test:{port}"
        await ask(egress_for(host), get(host) + get("stranger.test"))
        await until(lambda: len(heard) == 2)

    assert heard == [f"GET /a?b HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n\r\n".encode(), b""]


@pytest.mark.parametrize(
    "body", ["Content-Length: 4\r\n\r\ndata", "Transfer-Encoding: chunked\r\n\r\n4\r\ndata\r\n0\r\n\r\n"]
)
async def test_a_request_body_is_passed_on(body):
    async with listener(until_heard=body[-6:].encode()) as (port, heard):
        host = f"registry.test:{port}"
        await ask(egress_for(host), f"POST http://{host}/ HTTP/1.1\r\nHost: {host}\r\n{body}")

    assert heard[0].endswith(body.encode())


@pytest.mark.parametrize(
    "nonsense", ["\x16\x03\x01\r\n\r\n", "GET / HTTP/1.0\r\n\r\n", connect("a.test:99999"), get("<b>.test")]
)
async def test_nonsense_is_a_bad_request_and_is_not_recorded(nonsense):
    egress = egress_for(any_public=True)

    assert (await ask(egress, nonsense)).startswith(b"HTTP/1.1 400")
    assert not egress.blocked


async def test_a_host_that_is_down_is_not_reported_as_blocked():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        for host in f"registry.test:{closed.getsockname()[1]}", "unknown.test":
            egress = egress_for(host)
            assert (await ask(egress, get(host))).startswith(b"HTTP/1.1 502")
            assert not egress.blocked | egress.used


@pytest.mark.parametrize(
    ("request_for", "line"),
    [(get, b"GET http://unknown.test:81/a?b "), (connect, b"CONNECT unknown.test:81 ")],
)
async def test_the_operators_proxy_is_used_with_its_password(request_for, line):
    async with listener() as (port, heard):
        egress = egress_for("unknown.test:81", proxy=f"http://me:p%40ss@127.0.0.1:{port}")
        reply = await ask(egress, request_for("unknown.test:81"))

    assert reply.endswith(b"hello")
    assert heard[0].startswith(line) and b"Proxy-Authorization: Basic bWU6cEBzcw==\r\n" in heard[0]
    assert "p%40ss" not in str(egress.env)


@pytest.mark.parametrize(
    ("login", "status", "passed_on", "is_shown"),
    [
        ("me:secret@", b"404 Not Found", b"404", False),
        ("me:secret@", b"599 Odd", b"502", False),
        ("me:secret@", b"100 Continue\r\n\r\nHTTP/1.1 503 Unavailable", b"503", False),
        ("me:secret@", b"302 Found", b"302", True),
        ("", b"404 Not Found", b"404", True),
    ],
)
async def test_an_error_page_that_could_quote_the_proxys_password_is_withheld(
    login, status, passed_on, is_shown
):
    async with listener(b"You sent this", status=status) as (port, _):
        egress = egress_for("unknown.test", proxy=f"http://{login}127.0.0.1:{port}")
        reply = await ask(egress, get("unknown.test"))

    assert b"HTTP/1.1 " + passed_on in reply
    assert (b"You sent this" in reply) is is_shown


@pytest.mark.parametrize("method", ["TRACE", "trace"])
async def test_the_operators_proxy_is_never_asked_to_echo_its_password(method):
    async with listener() as (port, heard):
        egress = egress_for("unknown.test", proxy=f"http://me:secret@127.0.0.1:{port}")
        reply = await ask(egress, get("unknown.test").replace("GET", method))

    assert reply.startswith(b"HTTP/1.1 405")
    assert not heard


async def test_the_operators_proxy_gets_neither_private_hosts_nor_those_exempt_from_it():
    async with listener() as (proxy_port, heard), listener() as (port, _):
        proxy = f"http://127.0.0.1:{proxy_port}"
        egress = egress_for(f"near.test:{port}", any_public=True, proxy=proxy, no_proxy="near.test")

        assert (await ask(egress, get(f"near.test:{port}"))).endswith(b"hello")
        assert (await ask(egress, get(f"inner.test:{port}"))).startswith(b"HTTP/1.1 403")
    assert not heard


async def test_tools_in_a_sandbox_use_the_proxy_and_trust_the_operators_certificate(tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    make = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=DNS:registry.test"
    subprocess.run([*make.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    network = Network(ca_bundle=certificate)

    async with listener(BODY, tls=tls) as (port, _), open_sandbox(tmp_path / "s", network=network) as sandbox:
        egress, url = egress_for(f"registry.test:{port}"), f"https://registry.test:{port}/"
        script = f"""
            curl -sS {url} | sha256sum
            python3 -c 'import sys, urllib.request as r; sys.stdout.buffer.write(r.urlopen("{url}").read())' |
                sha256sum
            ! git ls-remote https://stranger.test/repository"""
        said = await output_of(sandbox, script, **through(egress))

    assert said.split() == [hashlib.sha256(BODY).hexdigest(), "-"] * 2
    assert (egress.used, egress.blocked) == ({f"registry.test:{port}"}, {"stranger.test"})


async def test_a_listed_loopback_registry_the_gateway_and_a_service_all_answer_on_loopback(sandbox):
    async def say_gateway(_, writer):
        writer.write(b"HTTP/1.0 200 OK\r\n\r\ngateway")
        writer.write_eof()
        await _.read()
        writer.close()

    @asynccontextmanager
    async def gateway(door):
        async with await asyncio.start_server(say_gateway, sock=door):
            yield

    web = Service(
        name="web",
        run="cd /tmp; echo service >index.html; python3 -m http.server 8000",
        ready="curl localhost:8000",
    )
    async with listener(b"registry") as (port, _), listener() as (unlisted, heard):
        egress = egress_for(f"127.0.0.1:{port}")
        script = "; echo; ".join(f"curl -s 127.0.0.1:{to}" for to in (port, GATEWAY_PORT, 8000, unlisted))
        doors = {EGRESS_PORT: egress.door, GATEWAY_PORT: gateway}
        outcome = await sandbox.run(shell(script, doors=doors, env=egress.env, services=[web]))

    assert outcome.stdout.split() == [b"registry", b"gateway", b"service"]
    assert egress.used == {f"127.0.0.1:{port}"}
    assert not heard
