"""Each sandbox, connection and stream holds descriptors, and the usual 1,024 soon run out."""

import resource
from contextlib import suppress


def raise_open_file_limit() -> None:
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError):  # The kernel may allow less than the hard limit says.
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
