"""The egress proxy's entry point.

It is transparent, because proxy variables change what programs and their tests do. The sandbox's name server
answers with addresses inside its own network namespace, and the proxy listens there.
"""

import socket
from collections.abc import Sequence
from contextlib import AsyncExitStack
from functools import partial
from http import HTTPStatus
from ipaddress import ip_address

from sandbox.launch import GATEWAY_PORT, RESOLVER, ListenerHandler, SocketAddress
from sandbox.network import Network
from sandbox.proxy.connections import ProxyRefusal, open_streams, peek_preamble, serve, splice
from sandbox.proxy.destinations import (
    WEB_PORTS,
    Destination,
    EgressRules,
    HostPattern,
    host_patterns_in,
    is_loopback,
    literal_address,
    parse_host_pattern,
)
from sandbox.proxy.dialer import Dialer
from sandbox.proxy.registries import Registry
from sandbox.proxy.relay import Relay
from sandbox.proxy.resolver import serve_names
from sandbox.proxy.withheld import Withheld

SHARED = ip_address("198.18.0.1")
"""From the range that is set aside for benchmarks, which no real host has."""


class ListenAddresses:
    """A map from host names to addresses. Most share one, where a connection says which host it wants.

    A host that is listed with another port than the web's gets its own, so any protocol can reach it.
    One that is listed by its address keeps that address.
    """

    def __init__(self, entries: Sequence[HostPattern]) -> None:
        exact = [entry for entry in entries if not entry.subdomains and entry.host not in ("0.0.0.0", "::")]
        special = [entry.host for entry in exact if entry.port not in (None, *WEB_PORTS)]
        self._own = {host: str(SHARED + number) for number, host in enumerate(dict.fromkeys(special), 1)}
        self._own |= {entry.host: entry.host for entry in exact if literal_address(entry.host)}
        self._own["localhost"] = "127.0.0.1"
        shared_ports = sorted({*WEB_PORTS, *(each.port for each in entries if each.subdomains and each.port)})
        self.hosts: dict[SocketAddress, str | None] = {
            SocketAddress(str(SHARED), port): None for port in shared_ports
        }
        """The host that each listener stands for, or None where it serves many."""
        for host, address in self._own.items():
            # Every other loopback port stays the sandbox's own.
            ports = {
                each.port for each in exact if each.host == host and each.port not in (None, GATEWAY_PORT)
            }
            ports |= set() if is_loopback(host) else set(shared_ports)
            self.hosts |= {SocketAddress(address, port): host for port in ports if port}

    def of(self, host: str) -> str:
        return self._own.get(host, str(SHARED))


class Egress:
    """The proxy for one launch. Anything passes to `allowed`, and with `any_public` to every public host.

    From `registries`, and from `also_public` at public addresses, a sandbox may only download.
    With `withheld` that holds for every host, so that the proxy sees each request and can refuse it.
    The proxy also listens for the URLs in the text `url_hints`, whatever their port, and judges them like any other.
    `used`, `blocked` and `unreached` name destinations as entries, ready to be listed.
    """

    def __init__(
        self,
        allowed: Sequence[str],
        *,
        any_public: bool,
        network: Network,
        also_public: Sequence[str] = (),
        registries: Sequence[Registry] = (),
        url_hints: str = "",
        withheld: Withheld | None = None,
    ) -> None:
        self.any_public, self._registries = any_public, registries
        self._withheld, listed = withheld, [*map(parse_host_pattern, allowed)]
        self._rules = EgressRules(
            listed,
            [*map(parse_host_pattern, also_public)],
            any_public,
            [registry.entry for registry in registries],
            only_downloads=withheld is not None,
        )
        self._dialer = Dialer(self._rules, network)
        self._addresses = ListenAddresses([*host_patterns_in(url_hints), *self._rules.entries])
        self.used, self.blocked = self._dialer.used, self._dialer.blocked
        self.unreached = self._dialer.unreached
        self.listeners: dict[int | SocketAddress, ListenerHandler] = {
            RESOLVER: partial(serve_names, self._address_of),
            **{
                endpoint: partial(serve, partial(self._handle_transparent, host, endpoint.port))
                for endpoint, host in self._addresses.hosts.items()
            },
        }
        """What `Launch.listeners` takes."""
        self.as_proxy: ListenerHandler = partial(serve, partial(_handle_explicit, self._dialer))

    async def _address_of(self, host: str) -> str | None:
        return self._addresses.of(host) if await self._dialer.can_resolve(host) else None

    async def _handle_transparent(
        self, host: str | None, port: int, connection: socket.socket, stack: AsyncExitStack
    ) -> None:
        """Serves a sandbox's connection. `host` is None at the address that hosts share."""
        # Nothing is read from what may not be HTTP, such as a database's connection, where the server speaks first.
        known = Destination(host, port) if host else None
        is_raw = known is not None and self._rules.may_upload(known) and not self._dialer.proxy_for(known)
        preamble = None if is_raw else await peek_preamble(connection)
        is_tls, named = (preamble.is_tls, preamble.host) if preamble else (False, None)
        client = None
        try:
            if not (host := host or named):
                raise ProxyRefusal(
                    HTTPStatus.BAD_REQUEST, "Send HTTP with a Host header, or TLS with a server name."
                )
            destination = Destination(host, port)
            if self._rules.may_upload(destination) and (is_raw or is_tls):
                server = await self._dialer.tunnel(destination, stack)
                await splice(await open_streams(connection, stack), server)
                return
            client = await open_streams(connection, stack, tls_as=(named or host) if is_tls else None)
            await Relay(
                self._dialer,
                client,
                destination,
                is_tls=is_tls,
                registries=self._registries,
                withheld=self._withheld,
            ).run()
        except ProxyRefusal as refusal:
            if not is_raw:
                await refusal.send(
                    client or await open_streams(connection, stack, tls_as=host if is_tls else None)
                )


async def _handle_explicit(dialer: Dialer, connection: socket.socket, stack: AsyncExitStack) -> None:
    """Acts as an ordinary HTTP proxy, for the service's own programs when a repository tells them where to go."""
    preamble = await peek_preamble(connection)
    client = await open_streams(connection, stack)
    try:
        if preamble.is_tls or not preamble.host:
            raise ProxyRefusal(HTTPStatus.BAD_REQUEST, "Send CONNECT host:port, or a full http:// URL.")
        destination = Destination(preamble.host, preamble.port or (443 if preamble.is_connect else 80))
        if not dialer.rules.may_upload(destination):
            raise dialer.block(destination)
        if not preamble.is_connect:
            await Relay(dialer, client, destination, is_tls=False).run(is_explicit=True)
            return
        server = await dialer.tunnel(destination, stack)
        await client[0].readuntil(b"\r\n\r\n")
        client[1].write(b"HTTP/1.1 200 Connection established\r\n\r\n")
        await splice(client, server)
    except ProxyRefusal as refusal:
        await refusal.send(client)
