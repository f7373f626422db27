import ssl
import subprocess
from contextlib import aclosing

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from sandbox.gateway.provider import Provider
from sandbox.gateway.upstream import Upstream
from sandbox.network import Network


@pytest.fixture
async def private_provider(tmp_path):
    """Serves only a list of models, under a certificate that nobody has signed."""
    subprocess.run(
        "openssl req -x509 -newkey ed25519 -nodes -keyout key.pem -out ca.pem -subj /CN=test "
        "-addext subjectAltName=IP:127.0.0.1",
        shell=True,
        cwd=tmp_path,
        check=True,
        capture_output=True,
    )
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "ca.pem", tmp_path / "key.pem")

    async def handle(request):
        found = (request.method, request.path) == ("GET", "/v1/models")
        return web.json_response({"data": []}, status=200 if found else 404)

    server = RawTestServer(handle)
    await server.start_server(ssl=tls)
    yield Provider(dialect="openai", base_url=f"https://127.0.0.1:{server.port}")
    await server.close()


async def probe(provider, **network):
    async with aclosing(Upstream(provider, Network(**network))) as upstream:
        return await upstream.probe("responses", None)


async def test_the_operators_certificates_are_trusted(private_provider, tmp_path):
    assert await probe(private_provider, ca_bundle=tmp_path / "ca.pem") is None


async def test_an_untrusted_certificate_or_a_missing_bundle_names_the_setting(private_provider, tmp_path):
    for network in ({}, {"ca_bundle": tmp_path / "missing.pem"}):
        fault = await probe(private_provider, **network)
        assert fault.kind == "rejected"
        assert "ca_bundle" in fault.detail
