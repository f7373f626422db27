"""Parts of GitHub's replies that several modules read."""

from collections.abc import Iterable
from datetime import datetime

from pydantic import BaseModel

from adapters.forges.github.people import User
from adapters.forges.http import Params

PER_PAGE: Params = {"per_page": 100}


class Label(BaseModel):
    name: str


class Oid(BaseModel):
    oid: str


class Sha(BaseModel):
    sha: str


class IssueReply(BaseModel):
    number: int
    title: str
    body: str | None = None
    user: User | None
    state: str
    labels: list[Label]
    html_url: str
    comments: int
    updated_at: datetime
    pull_request: object = None


def label_names(labels: Iterable[Label]) -> frozenset[str]:
    return frozenset(label.name.casefold() for label in labels)
