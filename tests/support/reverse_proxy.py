"""A reverse proxy on loopback that can answer in its server's place, as one does while the server is away."""

import asyncio
from contextlib import asynccontextmanager, closing, suppress
from urllib.parse import urlsplit


class ReverseProxy:
    def __init__(self, target):
        self.target = target
        self._reply = None
        self._once_for = None
        self.has_answered = False
        """With the latest reply that it was given."""
        self.url = None

    def answer_with(self, status, body, kind="text/plain", *, once_for=None):
        """`once_for` is part of the one request to answer."""
        self._once_for, self.has_answered = once_for, False
        head = f"HTTP/1.1 {status} Away\r\nContent-Type: {kind}\r\nContent-Length: {len(body)}\r\nConnection: close"
        self._reply = f"{head}\r\n\r\n{body}".encode()

    def pass_on(self):
        self._reply = None

    async def serve(self, reader, writer):
        target = urlsplit(self.target)
        replies, server = await asyncio.open_connection(target.hostname, target.port)
        back = asyncio.create_task(_copy(replies, writer))
        with suppress(ConnectionError), closing(writer), closing(server):
            while request := await reader.read(2**16):
                if self._reply and (self._once_for or "").encode() in request:
                    writer.write(self._reply)
                    self.has_answered = True
                    if self._once_for:
                        self.pass_on()
                else:
                    server.write(request)
        back.cancel()


async def _copy(reader, writer):
    with suppress(ConnectionError), closing(writer):
        while chunk := await reader.read(2**16):
            writer.write(chunk)


@asynccontextmanager
async def reverse_proxy(target=None, *, tls=None):
    """`tls` is a context for the name localhost. The target can be set later."""
    proxy = ReverseProxy(target)
    with closing(await asyncio.start_server(proxy.serve, "127.0.0.1", 0, ssl=tls)) as server:
        proxy.url = (
            f"{'https://localhost' if tls else 'http://127.0.0.1'}:{server.sockets[0].getsockname()[1]}"
        )
        yield proxy
