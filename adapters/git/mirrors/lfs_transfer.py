"""A client of the LFS batch API and its `basic` transfer.

The `git-lfs` program is not used: it would take its server, and programs to run, from the repository.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

import httpx
from pydantic import BaseModel, ValidationError

from adapters.git.errors import CredentialRefused, GitError, PushRefused, TransientGitError
from adapters.git.mirrors.lfs import LfsPointer, LfsStore, read_chunks
from adapters.git.remote import Remote
from sandbox.network import Network

_BATCH = 100
_CONCURRENCY = 8
_MAX_REDIRECTS = 5
_MEDIA = dict.fromkeys(("Accept", "Content-Type"), "application/vnd.git-lfs+json")
_TIMEOUT = httpx.Timeout(120, connect=10, pool=None)


class _Action(BaseModel):
    href: str
    header: dict[str, str] | None = None


class _Error(BaseModel):
    message: str = ""


class _Object(BaseModel):
    oid: str
    actions: dict[str, _Action] | None = None
    error: _Error | None = None


class _Batch(BaseModel):
    objects: list[_Object]


async def download(
    remote: Remote, network: Network, pointers: Collection[LfsPointer], store: LfsStore
) -> None:
    """Puts into the store those of the files that the remote has."""
    if remote.is_local:
        source = _local_store(remote)
        for pointer in filter(source.has, pointers):
            await asyncio.to_thread(store.copy_in, pointer, source.path(pointer))
        return

    async def download_one(client: _Client, pointer: LfsPointer, found: _Object) -> None:
        if action := (found.actions or {}).get("download"):
            async with client.request("GET", action) as response:
                with store.receiving(pointer) as write:
                    async for chunk in response.aiter_bytes():
                        write(chunk)

    await _Client(remote, network, "download").for_each(pointers, download_one)


async def upload(remote: Remote, network: Network, files: Mapping[LfsPointer, Path]) -> None:
    """Sends only the files that the remote asks for, so it is safe to repeat."""
    if remote.is_local:
        target = _local_store(remote)
        for pointer, path in files.items():
            if not target.has(pointer):
                await asyncio.to_thread(target.copy_in, pointer, path)
        return

    async def upload_one(client: _Client, pointer: LfsPointer, found: _Object) -> None:
        if found.error:
            raise PushRefused(f"The LFS server refuses a file: {found.error.message[:500]}")
        actions = found.actions or {}
        if "upload" in actions:
            async with client.request("PUT", actions["upload"], file=files[pointer]):
                pass
            if "verify" in actions:
                async with client.request("POST", actions["verify"], body=_as_json(pointer)):
                    pass

    await _Client(remote, network, "upload").for_each(files, upload_one)


class _Client:
    def __init__(self, remote: Remote, network: Network, operation: str) -> None:
        self._remote, self._network, self._operation = remote, network, operation
        self._clients: dict[str | None, httpx.AsyncClient] = {}
        self._closing = AsyncExitStack()

    async def for_each(
        self,
        pointers: Collection[LfsPointer],
        work: Callable[["_Client", LfsPointer, _Object], Awaitable[None]],
    ) -> None:
        waiting = list(pointers)

        async def serve() -> None:
            while answers:
                if pointer := asked.pop((found := answers.pop()).oid, None):
                    await work(self, pointer, found)

        async with self._closing:
            for start in range(0, len(waiting), _BATCH):
                asked = {pointer.oid: pointer for pointer in waiting[start : start + _BATCH]}
                answers = await self._batch(asked.values())
                try:
                    async with asyncio.TaskGroup() as group:
                        for _ in range(_CONCURRENCY):
                            group.create_task(serve())
                except ExceptionGroup as errors:
                    raise errors.exceptions[0] from None

    async def _batch(self, pointers: Collection[LfsPointer]) -> list[_Object]:
        body = {"operation": self._operation, "transfers": ["basic"], "objects": [*map(_as_json, pointers)]}
        async with self.request(
            "POST", _Action(href=f"{endpoint(self._remote)}/objects/batch"), body=body
        ) as reply:
            try:
                return _Batch.model_validate_json(await reply.aread()).objects
            except ValidationError:
                raise GitError("The LFS server's answer is not that of the batch API.") from None

    @asynccontextmanager
    async def request(
        self, method: str, action: _Action, *, body: object = None, file: Path | None = None
    ) -> AsyncIterator[httpx.Response]:
        """Sends a request. Our credential goes only to the remote's server, and an action's headers only to its own."""
        try:
            url = httpx.URL(action.href)
            headers = httpx.Headers({**(_MEDIA if body else {}), **(action.header or {})})
            if self._remote.authorization and _origin(url) == _origin(httpx.URL(self._remote.url)):
                headers.setdefault("Authorization", self._remote.authorization)
            if file and "Transfer-Encoding" not in headers:
                headers["Content-Length"] = str(file.stat().st_size)
            for _ in range(_MAX_REDIRECTS):
                content = _streamed(file) if file else None
                async with self._client(url).stream(
                    method, url, headers=headers, json=body, content=content
                ) as response:
                    if response.next_request is None or method != "GET":
                        await self._check(response)
                        yield response
                        return
                if _origin(response.next_request.url) != _origin(url):
                    headers = httpx.Headers()
                url = response.next_request.url
        except (httpx.InvalidURL, httpx.UnsupportedProtocol, UnicodeError):
            raise GitError("The LFS server named an address that is not valid.") from None
        except httpx.HTTPError as error:
            raise TransientGitError(f"Cannot reach the LFS server: {type(error).__name__} {error}") from None
        raise GitError("The LFS server redirects without end.")

    async def _check(self, response: httpx.Response) -> None:
        if response.is_success:
            return
        status = response.status_code
        body = (await anext(response.aiter_bytes(500), b"")).decode(errors="replace").strip()
        message = f"The LFS server answered {status}" + (f": {body}" if body[:1] not in ("", "<") else ".")
        if status in (404, 501):
            message += " Turn LFS on for the server and for the repository."
        if status == 401:
            raise CredentialRefused(message)
        if status in (408, 429, 500, 502, 503, 504):
            raise TransientGitError(message)
        raise PushRefused(message) if self._operation == "upload" else GitError(message)

    def _client(self, url: httpx.URL) -> httpx.AsyncClient:
        proxy = self._remote.proxy or self._network.proxy_for(str(url))
        if proxy not in self._clients:
            self._clients[proxy] = client = httpx.AsyncClient(
                headers={"User-Agent": "git-lfs/3 (Mergewright)"},
                timeout=_TIMEOUT,
                verify=self._network.tls(),
                proxy=proxy,
                trust_env=False,
            )
            self._closing.push_async_callback(client.aclose)
        return self._clients[proxy]


def endpoint(remote: Remote) -> str:
    return remote.lfs_url or f"{remote.url.rstrip('/').removesuffix('.git')}.git/info/lfs"


def _local_store(remote: Remote) -> LfsStore:
    folder = Path(remote.url)
    return LfsStore((folder / ".git" if (folder / ".git").is_dir() else folder) / "lfs" / "objects")


def _origin(url: httpx.URL) -> tuple[str, str, int | None]:
    return url.scheme, url.host, url.port


def _as_json(pointer: LfsPointer) -> dict[str, object]:
    return {"oid": pointer.oid, "size": pointer.size}


async def _streamed(file: Path) -> AsyncIterator[bytes]:
    for chunk in read_chunks(file):
        yield chunk
