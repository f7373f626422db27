"""The egress proxy: a sandbox's only way to package registries and other hosts."""

import asyncio
import socket
from base64 import b64encode
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from http import HTTPStatus
from ipaddress import ip_address
from urllib.parse import unquote, urlsplit

import h11

from sandbox.destinations import Address, Destination, Rules, literal_address, parse_entry, split_authority
from sandbox.launch import EGRESS_PORT, GATEWAY_PORT, Door, DoorWithOthers
from sandbox.network import Network

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]
Handler = Callable[[Streams, AsyncExitStack], Awaitable[None]]

OWN_LOOPBACK = ("localhost", "127.0.0.1", "::1")
HOP_HEADERS = {b"host", b"connection", b"keep-alive", b"proxy-authorization", b"proxy-connection", b"upgrade"}
CHUNK = 1 << 18
CONNECT_SECONDS = 10
REQUEST_SECONDS = 60
MOST_CONNECTIONS = 256
MOST_NAMES = 1000
# uvloop raises RuntimeError on a write to a connection that has closed.
BROKEN_CONNECTION = (OSError, EOFError, RuntimeError, asyncio.LimitOverrunError, h11.ProtocolError)


class Refusal(Exception):
    def __init__(self, status: HTTPStatus, reason: str) -> None:
        super().__init__(reason)
        body = f"{reason}\n"
        head = f"HTTP/1.1 {status.value} {status.phrase}\r\nContent-Type: text/plain\r\nConnection: close"
        self.reply = f"{head}\r\nContent-Length: {len(body.encode())}\r\n\r\n{body}".encode()


class Egress:
    """`used` and `blocked` name destinations as entries, ready to be listed."""

    def __init__(
        self, allowed: Sequence[str], *, any_public: bool, network: Network, also_public: Sequence[str] = ()
    ) -> None:
        self._rules = Rules([*map(parse_entry, allowed)], [*map(parse_entry, also_public)], any_public)
        self._network = network
        self.used: set[str] = set()
        self.blocked: set[str] = set()
        # Tools skip the proxy for loopback, which in a sandbox is its own. So a port that the operator lists
        # on the host's loopback opens at the same number inside, and every other port stays the sandbox's.
        self.door: Door = DoorWithOthers(
            partial(_serve, self._proxy),
            {
                entry.port: partial(_serve, partial(self._forward, Destination(entry.host, entry.port)))
                for entry in self._rules.allowed
                if entry.host in OWN_LOOPBACK and entry.port and entry.port >= 1024
                if entry.port not in (GATEWAY_PORT, EGRESS_PORT)
            },
        )

    @property
    def env(self) -> dict[str, str]:
        url = f"http://127.0.0.1:{EGRESS_PORT}"
        common = {"http_proxy": url, "https_proxy": url, "no_proxy": ",".join(OWN_LOOPBACK)}
        java = " ".join(f"-D{s}.proxyHost=127.0.0.1 -D{s}.proxyPort={EGRESS_PORT}" for s in ("http", "https"))
        return {
            **common,
            **{name.upper(): value for name, value in common.items()},
            "YARN_HTTP_PROXY": url,
            "YARN_HTTPS_PROXY": url,
            "NODE_USE_ENV_PROXY": "1",
            "GRADLE_OPTS": java,
            "MAVEN_OPTS": java,
        }

    async def _forward(self, destination: Destination, client: Streams, stack: AsyncExitStack) -> None:
        await _splice(client, await self._tunnel(destination, stack))

    async def _proxy(self, client: Streams, stack: AsyncExitStack) -> None:
        parser = h11.Connection(h11.SERVER)
        try:
            async with asyncio.timeout(REQUEST_SECONDS):
                request = await _next_event(parser, client[0])
            if not isinstance(request, h11.Request):
                return
            destination, path = _destination_of(request)
        except (h11.ProtocolError, ValueError):
            raise Refusal(HTTPStatus.BAD_REQUEST, "Send CONNECT host:port, or a full http:// URL.") from None
        if request.method.upper() == b"TRACE":
            # The operator's proxy may answer with the request itself, which holds its password.
            raise Refusal(HTTPStatus.METHOD_NOT_ALLOWED, "TRACE is not passed on.")
        if request.method == b"CONNECT":
            server = await self._tunnel(destination, stack)
            client[1].write(b"HTTP/1.1 200 Connection established\r\n\r\n")
            server[1].write(parser.trailing_data[0])
            await _splice(client, server)
        else:
            await self._relay(request, destination, path, parser, client, stack)

    async def _relay(
        self,
        request: h11.Request,
        destination: Destination,
        path: str,
        parser: h11.Connection,
        client: Streams,
        stack: AsyncExitStack,
    ) -> None:
        """Passes on exactly one request: a second on the same connection would go unjudged."""
        host = destination.entry if destination.port == 80 else destination.authority
        proxy = self._network.proxy_for(f"http://{host}")
        server = await self._open(destination, proxy, stack)
        credentials = _credentials(proxy) if proxy else []
        headers = [("Host", host), ("Connection", "close"), *credentials]
        kept = [pair for pair in request.headers.raw_items() if pair[0].lower() not in HOP_HEADERS]
        if b"transfer-encoding" in dict(request.headers):
            kept = [pair for pair in kept if pair[0].lower() != b"content-length"]
        sender = h11.Connection(h11.CLIENT)
        target = f"http://{host}{path}" if proxy else path
        head = h11.Request(method=request.method, target=target, headers=[*_encoded(headers), *kept])
        server[1].write(sender.send(head))

        async def send_body() -> None:
            with suppress(OSError):
                while isinstance(event := await _next_event(parser, client[0]), h11.Data):
                    server[1].write(sender.send(event))
                    await server[1].drain()
                server[1].write(sender.send(h11.EndOfMessage()))

        async with asyncio.TaskGroup() as group:
            sending = group.create_task(send_body())
            await (_copy_unless_error if credentials else _copy)(server[0], client[1])
            sending.cancel()

    async def _tunnel(self, destination: Destination, stack: AsyncExitStack) -> Streams:
        proxy = self._network.proxy_for(f"https://{destination.authority}")
        reader, writer = await self._open(destination, proxy, stack)
        if proxy:
            headers = _encoded([("Host", destination.authority), *_credentials(proxy)])
            request = h11.Request(method="CONNECT", target=destination.authority, headers=headers)
            writer.write(h11.Connection(h11.CLIENT).send(request))
            async with asyncio.timeout(REQUEST_SECONDS):
                status = (await reader.readuntil(b"\r\n\r\n"))[9:12].decode("ascii", "replace")
            if not status.startswith("2"):
                raise Refusal(HTTPStatus.BAD_GATEWAY, f"The operator's proxy answered {status}.")
        return reader, writer

    async def _open(self, destination: Destination, proxy: str | None, stack: AsyncExitStack) -> Streams:
        addresses = await self._judge(destination, behind_proxy=proxy is not None)
        if proxy:
            url = urlsplit(proxy if "//" in proxy else f"http://{proxy}")
            tls = self._network.tls() if url.scheme == "https" else None
            attempts = [
                partial(asyncio.open_connection, url.hostname, url.port or (443 if tls else 80), ssl=tls)
            ]
        else:
            attempts = [partial(asyncio.open_connection, str(found), destination.port) for found in addresses]
        for attempt in attempts:
            with suppress(OSError):
                streams = await asyncio.wait_for(attempt(), CONNECT_SECONDS)
                stack.callback(streams[1].transport.abort)
                _note(self.used, destination)
                return streams
        unreachable = "the operator's proxy" if proxy else destination.authority
        raise Refusal(HTTPStatus.BAD_GATEWAY, f"Cannot reach {unreachable}.")

    async def _judge(self, destination: Destination, *, behind_proxy: bool) -> list[Address]:
        if self._rules.may_look_up(destination):
            found = await resolve(destination.host)
            if not found:
                if behind_proxy:
                    # On many networks only the proxy can resolve outside names.
                    return []
                raise Refusal(HTTPStatus.BAD_GATEWAY, f"Cannot resolve {destination.host}.")
            permitted = self._rules.permitted(destination, found)
            # The operator's proxy picks an address by itself, so there every one of them must pass.
            if permitted and (permitted == found or not behind_proxy):
                return permitted
        _note(self.blocked, destination)
        reason = f"The sandbox may not reach {destination.entry}. The operator can list it under `egress`."
        raise Refusal(HTTPStatus.FORBIDDEN, reason)


async def resolve(host: str) -> list[Address]:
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


def _note(names: set[str], destination: Destination) -> None:
    if len(names) < MOST_NAMES:
        names.add(destination.entry)


def _destination_of(request: h11.Request) -> tuple[Destination, str]:
    target = request.target.decode("ascii")
    if request.method == b"CONNECT":
        host, port = split_authority(target)
        return Destination(host, port or 443), ""
    url = urlsplit(target)
    if url.scheme != "http":
        raise ValueError(target)
    host, port = split_authority(url.netloc.rpartition("@")[2])
    return Destination(host, port or 80), (url.path or "/") + (f"?{url.query}" if url.query else "")


def _credentials(proxy: str) -> list[tuple[str, str]]:
    url = urlsplit(proxy if "//" in proxy else f"http://{proxy}")
    if url.username is None:
        return []
    secret = b64encode(f"{unquote(url.username)}:{unquote(url.password or '')}".encode())
    return [("Proxy-Authorization", f"Basic {secret.decode()}")]


def _encoded(headers: Iterable[tuple[str, str]]) -> list[tuple[bytes, bytes]]:
    return [(name.encode(), value.encode()) for name, value in headers]


async def _next_event(parser: h11.Connection, reader: asyncio.StreamReader) -> object:
    while (event := parser.next_event()) is h11.NEED_DATA:
        parser.receive_data(await reader.read(CHUNK))
    return event


async def _copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    """Returns when everything has been handed to the kernel, so that the connection can then be dropped."""
    writer.transport.set_write_buffer_limits(0)
    while chunk := await reader.read(CHUNK):
        writer.write(chunk)
        await writer.drain()
    if writer.can_write_eof():
        writer.write_eof()
    else:
        writer.close()


async def _copy_unless_error(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    """A proxy's error page may quote the request with its password, and cannot be told from the host's."""
    while (head := await reader.readuntil(b"\r\n\r\n"))[9:10] == b"1":
        writer.write(head)
    if head[9:10] in (b"2", b"3"):
        writer.write(head)
        await _copy(reader, writer)
    else:
        status = next((each for each in HTTPStatus if b"%d" % each == head[9:12]), HTTPStatus.BAD_GATEWAY)
        writer.write(Refusal(status, "An error page is not passed on from the operator's proxy.").reply)


async def _splice(client: Streams, server: Streams) -> None:
    async with asyncio.TaskGroup() as group:
        group.create_task(_copy(client[0], server[1]))
        group.create_task(_copy(server[0], client[1]))


async def _answer(handler: Handler, connection: socket.socket) -> None:
    async with AsyncExitStack() as stack:
        try:
            client = await asyncio.open_connection(sock=connection)
            stack.callback(client[1].transport.abort)
            try:
                await handler(client, stack)
            except Refusal as refusal:
                client[1].write(refusal.reply)
        except* BROKEN_CONNECTION:
            pass  # The other side learns of it when its own connection closes.


@asynccontextmanager
async def _serve(handler: Handler, listener: socket.socket) -> AsyncIterator[None]:
    """Connections past the limit wait in the kernel's queue, where they cost no descriptor."""
    loop, room = asyncio.get_running_loop(), asyncio.Semaphore(MOST_CONNECTIONS)
    tasks: set[asyncio.Task[None]] = set()

    def done(connection: socket.socket, task: asyncio.Task[None]) -> None:
        connection.close()
        tasks.discard(task)
        room.release()

    async def accept() -> None:
        while await room.acquire():
            try:
                connection, _ = await loop.sock_accept(listener)
            except OSError:
                room.release()
                await asyncio.sleep(0.1)  # The service is out of descriptors for now.
                continue
            tasks.add(task := asyncio.create_task(_answer(handler, connection)))
            task.add_done_callback(partial(done, connection))

    listener.setblocking(False)
    tasks.add(asyncio.create_task(accept()))
    try:
        yield
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
