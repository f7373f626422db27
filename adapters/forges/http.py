"""The HTTP client that all forges share: errors, typed replies, conditional requests and paging."""

from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any, NamedTuple, TypeVar
from urllib.parse import quote, urlencode

import httpx
from cachetools import LRUCache
from pydantic import TypeAdapter, ValidationError, create_model

from adapters.forges.models import first_problem
from adapters.forges.pacing import Pacer, RateLimited
from adapters.forges.protocol import Forbidden, ForgeError, NotFound, TransientForgeError
from sandbox.network import Network

T = TypeVar("T")
Params = Mapping[str, str | int]
Observer = Callable[[httpx.Response], Awaitable[None]]

TIMEOUT = httpx.Timeout(30, connect=10, pool=None)
USER_AGENT = "Mergewright"
MAX_PAGES = 200
_CACHE_ENTRY_OVERHEAD = 400
PER_PAGE: Params = {"per_page": 100}
_OBSERVERS = ContextVar[tuple[Observer, ...]]("observers", default=())


class Rejected(ForgeError):
    """A 4xx that is neither Forbidden, NotFound nor a rate limit."""


class CachedPage(NamedTuple):
    """One reply to a GET, with the address of the next page if there is one."""

    etag: str | None
    content: bytes
    next_url: str | None


class EtagCache:
    """An LRU cache of replies for conditional requests. Each use is revalidated, so none is ever stale."""

    def __init__(self, max_bytes: int = 16 * 2**20) -> None:
        self._pages = LRUCache[str, CachedPage](max_bytes, _weight)

    def get(self, url: str) -> CachedPage | None:
        return self._pages.get(url)

    def put(self, url: str, page: CachedPage) -> None:
        self._pages.pop(url, None)
        if page.etag is not None and _weight(page) <= self._pages.maxsize:
            self._pages[url] = page


def _weight(page: CachedPage) -> int:
    return len(page.content) + _CACHE_ENTRY_OVERHEAD


def open_client(url: str, network: Network, headers: Mapping[str, str] | None = None) -> httpx.AsyncClient:
    """`url` is the base of relative paths, and decides whether the operator's proxy is used."""
    return httpx.AsyncClient(
        base_url=url,
        headers={"User-Agent": USER_AGENT, **(headers or {})},
        timeout=TIMEOUT,
        verify=network.tls(),
        proxy=network.proxy_for(url),
        trust_env=False,
        event_hooks={"response": list(_OBSERVERS.get())},
    )


@contextmanager
def observe_responses(observer: Observer) -> Iterator[None]:
    """Has each client that is opened meanwhile show its responses to `observer`."""
    before = _OBSERVERS.set((*_OBSERVERS.get(), observer))
    try:
        yield
    finally:
        _OBSERVERS.reset(before)


def segment(text: str) -> str:
    """Text as exactly one segment of a path."""
    return quote(text, safe="") if text.strip(".") else text.replace(".", "%2E")


def same_origin(one: httpx.URL, other: httpx.URL) -> bool:
    return (one.scheme, one.host, one.port) == (other.scheme, other.host, other.port)


@contextmanager
def network_errors() -> Iterator[None]:
    try:
        yield
    except httpx.RequestError as error:
        raise TransientForgeError(
            f"The forge could not be reached: {str(error) or type(error).__name__}"
        ) from error


def parse(model: type[T], content: bytes) -> T:
    try:
        parsed: T = _adapter(model).validate_json(content)  # type: ignore[arg-type]
    except ValidationError as error:
        raise not_understood(first_problem(error)) from None
    return parsed


def not_understood(problem: str) -> ForgeError:
    return ForgeError(f"The forge's reply was not understood ({problem}). Check url and api_url.")


def too_many_pages(listing: str) -> ForgeError:
    return ForgeError(f"{listing} lists more than {MAX_PAGES} pages, which is more than Mergewright reads.")


@cache
def _adapter(model: Any) -> TypeAdapter[Any]:
    return TypeAdapter(model)


@cache
def _page_model(item: Any, key: str) -> Any:
    fields: dict[str, Any] = {key: (list[item], ...)}
    return create_model("Page", **fields) if key else list[item]


def reason(response: httpx.Response) -> str:
    """The error message in the response's body."""
    try:
        body = response.json()
    except ValueError:
        body = None
    if not isinstance(body, dict):
        return response.reason_phrase
    details = body.get("errors")
    parts = [body.get("message") or body.get("error"), *(details if isinstance(details, list) else [details])]
    messages = (part.get("message", part) if isinstance(part, dict) else part for part in parts if part)
    return ": ".join(map(str, messages))[:1000] or response.reason_phrase


def retry_after(response: httpx.Response) -> float | None:
    seconds = response.headers.get("retry-after", "")
    return float(seconds) if seconds.isdecimal() else None


def error_for(response: httpx.Response, remedy: str = "") -> ForgeError | TransientForgeError:
    """The error for a failed response. `remedy` is added to that of a 401 or 403."""
    status, request = response.status_code, response.request
    message = (
        f"{request.method} {request.url.path} was answered with {status}: {reason(response).rstrip('.')}."
    )
    if status == 429:
        return RateLimited(message, retry_after(response) or 60.0)
    if status >= 500 or status == 408:
        return TransientForgeError(message, retry_after(response))
    if status in (401, 403):
        return Forbidden(f"{message} {remedy}".strip())
    if status in (404, 410):
        return NotFound(message)
    return Rejected(message)


def _looks_like_proxy(response: httpx.Response) -> bool:
    status, kind = response.status_code, response.headers.get("content-type", "")
    if status in (304, 408, 429) or status >= 500:
        return False
    if response.is_success:
        return "html" in kind and bool(response.content)
    # GitHub's refusals link to its documentation.
    return "json" not in kind or (status == 404 and b'"documentation_url"' not in response.content)


class Api:
    """An HTTP client for a forge's JSON API, which raises forge errors and does not wait to retry."""

    probe_path: str | None = "/user"
    """A path that every forge's API answers in JSON, and never with 404."""
    remedy = "Check the token and its account's rights in this repository."
    """Added to the error when the forge refuses our credential."""

    def __init__(
        self, client: httpx.AsyncClient, *, pacer: Pacer | None = None, etags: EtagCache | None = None
    ) -> None:
        self.client = client
        self.etags = etags or EtagCache()
        self._pacer = pacer

    async def send(self, request: httpx.Request, *, stream: bool = False) -> httpx.Response:
        with network_errors():
            return await self.client.send(request, stream=stream)

    def error(self, response: httpx.Response) -> Exception:
        return error_for(response, self.remedy)

    async def request(
        self,
        method: str,
        path: str,
        *,
        params: Params | None = None,
        json: Any = None,
        headers: Mapping[str, str] | None = None,
        accept: Collection[int] = (),
        paced: bool = True,
    ) -> httpx.Response:
        """Raises unless the status is 2xx or in `accept`. Pass `paced=False` for a POST that only reads."""
        if self._pacer and paced and method != "GET":
            await self._pacer.wait_for_slot()
        request = self.client.build_request(method, with_query(path, params), json=json, headers=headers)
        return await self.send_checked(request, accept)

    async def send_checked(self, request: httpx.Request, accept: Collection[int] = ()) -> httpx.Response:
        response = await self.send(request)
        maybe_proxy = await self._check_for_proxy(response)
        if maybe_proxy and (request.method == "GET" or not response.is_success):
            # The outage may have ended between the two requests. A read or a refused write is safe to repeat.
            response = await self.send(request)
        if response.is_success or response.status_code in accept:
            return response
        raise self.error(response)

    async def _check_for_proxy(self, response: httpx.Response) -> bool:
        """Whether a reverse proxy may have sent this response. Raises if the forge is still down.

        A proxy whose backend is down gives every path the same answer, and its 404 is not a deleted issue.
        """
        if self.probe_path is None or not _looks_like_proxy(response):
            return False
        with network_errors():
            other = await self.client.get(self.probe_path)
        if other.is_server_error or _looks_like_proxy(other):
            raise TransientForgeError(
                f"{response.request.url.host} answers with {response.status_code}, and not as the forge's API does. "
                "The forge may be down behind its proxy; if it is not, check url and api_url."
            )
        return True

    async def write(self, method: str, path: str, model: type[T], json: Any = None) -> T:
        return parse(model, (await self.request(method, path, json=json)).content)

    async def get(self, path: str, model: type[T], params: Params | None = None) -> T:
        return parse(model, (await self.page(with_query(path, params))).content)

    async def get_all(
        self, path: str, model: type[T], params: Params | None = None, *, key: str = ""
    ) -> list[T]:
        """Every item of a paged array. With `key`, each page is an object that holds the array under it."""
        pages = self.pages(path, _page_model(model, key), params)  # type: ignore[arg-type]
        return [item async for page in pages for item in (getattr(page, key) if key else page)]

    async def pages(self, path: str, model: type[T], params: Params | None = None) -> AsyncIterator[T]:
        """Each page in turn. GitHub's too: githubkit's paginator sends the token to any host that a link names."""
        url = with_query(path, params)
        for _ in range(MAX_PAGES):
            page = await self.page(url)
            yield parse(model, page.content)
            if page.next_url is None:
                return
            url = page.next_url
        raise too_many_pages(path)

    async def page(self, url: str) -> CachedPage:
        cached = self.etags.get(url)
        condition = {"If-None-Match": cached.etag} if cached and cached.etag else {}
        response = await self.request("GET", url, headers=condition, accept=(304,) if cached else ())
        if cached and response.status_code == 304:
            return cached
        # Only the query is taken from the link: a forge behind a proxy may name another host in it.
        link = response.links.get("next")
        next_url = f"{url.partition('?')[0]}?{link['url'].partition('?')[2]}" if link else None
        page = CachedPage(response.headers.get("etag"), response.content, next_url)
        # A last page that is full keeps its ETag when a further page appears, so it cannot be trusted.
        self.etags.put(url, page._replace(etag=None) if _may_hide_a_page(response, page) else page)
        return page

    async def stream(
        self, path: str, anonymous: Callable[[str], httpx.AsyncClient] | None = None
    ) -> AsyncIterator[bytes]:
        """Follows one redirect with a client from `anonymous`, which carries no credential."""
        response = await self.send(self.client.build_request("GET", path), stream=True)
        try:
            with network_errors():
                if response.next_request and anonymous:
                    url = str(response.next_request.url)
                    async with anonymous(url) as client, client.stream("GET", url) as moved:
                        async for chunk in self._chunks(moved):
                            yield chunk
                else:
                    async for chunk in self._chunks(response):
                        yield chunk
        finally:
            await response.aclose()

    async def _chunks(self, response: httpx.Response) -> AsyncIterator[bytes]:
        if not response.is_success:
            await response.aread()
            await self._check_for_proxy(response)
            raise self.error(response)
        async for chunk in response.aiter_bytes():
            yield chunk


class Website(Api):
    """A client for a forge's web pages, whose HTML errors cannot be told from a proxy's."""

    probe_path = None


def with_query(path: str, params: Params | None) -> str:
    return f"{path}?{urlencode(params)}" if params else path


def _may_hide_a_page(response: httpx.Response, page: CachedPage) -> bool:
    size = response.request.url.params.get("per_page")
    if page.next_url or not size or not page.content.startswith(b"["):
        return False
    return len(response.json()) >= int(size)
