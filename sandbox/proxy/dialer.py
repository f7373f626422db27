"""The egress proxy's client side, which connects to the network."""

import asyncio
import socket
from base64 import b64encode
from contextlib import AsyncExitStack, suppress
from functools import partial
from http import HTTPStatus
from ipaddress import ip_address
from urllib.parse import unquote, urlsplit

import h11

from sandbox.network import Network
from sandbox.proxy.connections import REQUEST_SECONDS, ProxyRefusal
from sandbox.proxy.destinations import Destination, EgressRules, IPAddress, literal_address
from sandbox.utils import Streams

CONNECT_SECONDS = 10
MAX_NAMES = 1000


class Dialer:
    """A connector that checks each destination against the rules, and records it as used, blocked or unreached."""

    def __init__(self, rules: EgressRules, network: Network) -> None:
        self.rules, self.network = rules, network
        self.used: set[str] = set()
        self.blocked: set[str] = set()
        self.unreached: set[str] = set()

    def proxy_for(self, destination: Destination) -> str | None:
        proxy = self.network.proxy_for(f"https://{destination.authority}")
        return proxy if not proxy or "//" in proxy else f"http://{proxy}"

    async def can_resolve(self, host: str) -> bool:
        """Whether a sandbox gets an address for the name. One that it may not reach is not even looked up."""
        destination = Destination(host, 443)
        if not self.rules.may_resolve(host):
            _record(self.blocked, destination)
            return False
        # On many networks only the proxy can resolve outside names.
        if self.proxy_for(destination) is not None or await resolve(host):
            return True
        _record(self.unreached, destination)
        return False

    async def allowed_addresses(self, destination: Destination) -> list[IPAddress]:
        """The addresses that may be connected to. Raises ProxyRefusal."""
        is_behind_proxy = self.proxy_for(destination) is not None
        if self.rules.may_connect(destination):
            found = await resolve(destination.host)
            if not found:
                if is_behind_proxy:
                    return []
                _record(self.unreached, destination)
                raise ProxyRefusal(HTTPStatus.BAD_GATEWAY, f"Cannot resolve {destination.host}.")
            permitted = self.rules.permitted(destination, found)
            # The operator's proxy picks an address by itself, so there every one of them must pass.
            if permitted and (permitted == found or not is_behind_proxy):
                return permitted
        raise self.block(destination)

    def block(self, destination: Destination) -> ProxyRefusal:
        _record(self.blocked, destination)
        remedy = "The operator can name it under `[[registries]]` or `egress`."
        return ProxyRefusal(HTTPStatus.FORBIDDEN, f"The sandbox may not reach {destination.entry}. {remedy}")

    def record_use(self, destination: Destination) -> None:
        _record(self.used, destination)

    def unreachable(self, destination: Destination) -> ProxyRefusal:
        _record(self.unreached, destination)
        way = " through the operator's proxy" if self.proxy_for(destination) else ""
        return ProxyRefusal(HTTPStatus.BAD_GATEWAY, f"Cannot reach {destination.authority}{way}.")

    async def tunnel(self, destination: Destination, stack: AsyncExitStack) -> Streams:
        addresses, proxy = await self.allowed_addresses(destination), self.proxy_for(destination)
        if proxy:
            url = urlsplit(proxy)
            tls = self.network.tls() if url.scheme == "https" else None
            attempts = [
                partial(asyncio.open_connection, url.hostname, url.port or (443 if tls else 80), ssl=tls)
            ]
        else:
            attempts = [partial(asyncio.open_connection, str(found), destination.port) for found in addresses]
        for attempt in attempts:
            with suppress(OSError):
                streams = await asyncio.wait_for(attempt(), CONNECT_SECONDS)
                stack.callback(streams[1].transport.abort)
                status = await _connect_through(proxy, destination, streams) if proxy else "200"
                if not status.startswith("2"):
                    _record(self.unreached, destination)
                    raise ProxyRefusal(HTTPStatus.BAD_GATEWAY, f"The operator's proxy answered {status}.")
                self.record_use(destination)
                return streams
        raise self.unreachable(destination)


async def resolve(host: str) -> list[IPAddress]:
    if address := literal_address(host):
        return [address]
    try:
        answers = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except OSError:
        return []
    # IPv4 first: a route for IPv6 that leads nowhere is common, and costs a whole timeout.
    return sorted(
        dict.fromkeys(ip_address(answer[4][0]) for answer in answers), key=lambda found: found.version
    )


async def _connect_through(proxy: str, destination: Destination, streams: Streams) -> str:
    """Sends CONNECT to the operator's proxy, and returns the status of its answer."""
    url, headers = urlsplit(proxy), [("Host", destination.authority)]
    if url.username is not None:
        login = b64encode(f"{unquote(url.username)}:{unquote(url.password or '')}".encode())
        headers.append(("Proxy-Authorization", f"Basic {login.decode()}"))
    request = h11.Request(method="CONNECT", target=destination.authority, headers=headers)
    streams[1].write(h11.Connection(h11.CLIENT).send(request))
    async with asyncio.timeout(REQUEST_SECONDS):
        return (await streams[0].readuntil(b"\r\n\r\n"))[9:12].decode("ascii", "replace")


def _record(names: set[str], destination: Destination) -> None:
    if len(names) < MAX_NAMES:
        names.add(destination.entry)
