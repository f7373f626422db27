"""Tells the changes that cannot alter what a program does, such as those to prose and comments."""

from policy.gates.additions import text_of
from policy.gates.file_roles import is_program
from policy.languages.comments import lines_of, without_comments
from policy.languages.syntax import NOT_CODE
from policy.model.diff import SYMLINK, Blob, FileChange
from policy.path_patterns import matches


def is_prose(change: FileChange) -> bool:
    return all(matches(NOT_CODE, path, any_case=True) for path in change.paths)


def is_inert(change: FileChange) -> bool:
    """Whether only prose, comments, docstrings or blank lines change."""
    return is_prose(change) or (is_program(change.path) and keeps_its_code(change))


def keeps_its_code(change: FileChange) -> bool:
    """Whether a file stays in place, and differs only in comments, docstrings or blank lines."""
    old, new = change.old, change.new
    if not (old and new and has_text(old) and has_text(new)):
        return False
    return (old.path, old.mode) == (new.path, new.mode) and _code_lines(old) == _code_lines(new)


def has_text(blob: Blob) -> bool:
    return blob.content is not None and b"\0" not in blob.content and blob.mode != SYMLINK


def _code_lines(blob: Blob) -> list[str]:
    code = without_comments(text_of(blob), blob.path)
    return [line.text for line in lines_of(code)]
