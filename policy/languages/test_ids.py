"""The ids of tests, which are the same in every tree.

An id is `path::name` where the report tells the test's file, with the path from the repository's root. Otherwise it
is `scope > name`, with a package, class or crate as the scope. A path or scope alone stands for all that is in it.
The second test of one name has ` #2` at its end.
"""

import re

_FILE = re.compile(r"((?:(?! > |::).)+\.\w{1,7})(?:::|$)")
_SOURCE = re.compile(r"\.(?:py|[cm]?[jt]sx?|rb|php|rs)$")
_NAMESAKE = re.compile(r" #\d+$")


def make_id(name: str, *, file: str = "", scope: str = "") -> str:
    return "::".join(filter(None, (file, name))) if file else " > ".join(filter(None, (scope, name)))


def file_of(test: str) -> str | None:
    """The file that a test comes from. None where the report does not tell, as for Go, Java and CTest."""
    found = _FILE.match(_NAMESAKE.sub("", test))
    return found[1] if found and ("::" in test or _SOURCE.search(found[1])) else None


def scope_of(test: str) -> str:
    """The file, package, class or crate of a test."""
    return file_of(test) or _NAMESAKE.sub("", test).partition(" > ")[0]


def name_of(test: str) -> str:
    """A test's name within its scope. It is empty if the id stands for the whole scope."""
    return _NAMESAKE.sub("", test).removeprefix(scope_of(test)).removeprefix("::").removeprefix(" > ")


def short_name(test: str) -> str:
    """A test's own name, without its file, class and parameters."""
    name = re.split(r"\[|\(| with data set ", name_of(test))[0]
    if in_go := re.match(r"Test\w*+(?=/)", name):
        return in_go[0]  # A subtest's name may hold anything.
    return re.split(r"::| > |#", name)[-1].partition("/")[0].strip()


def is_mentioned(test: str, text: str) -> bool:
    name = short_name(test)
    return len(name) > 4 and name in text and bool(re.search(rf"(?<!\w){re.escape(name)}(?!\w)", text))
