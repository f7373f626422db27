"""Spares a story the work that is the same each time. None of it changes what happens."""

from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import lru_cache
from unittest.mock import patch

from controller.messages import forge as messages
from policy.text.redaction import Redactor
from state.workflow import rows

_phrase = lru_cache(4096)(messages.phrase)
redact = lru_cache(4096)(Redactor(list))


@contextmanager
def shortcuts(*, with_json):
    """Without JSON, a row holds only the number of its document, which stays in memory."""
    documents = []

    def dump(workflow):
        documents.append(replace(workflow, outbox=()))
        return str(len(documents) - 1)

    with ExitStack() as stack:
        stack.enter_context(patch.object(messages, "phrase", _phrase))
        if not with_json:
            stack.enter_context(patch.multiple(rows, dump=dump, parse=lambda number: documents[int(number)]))
        yield
