import pytest

from policy.git.submodules import http_url, is_safe_name, repository_on, resolve_url

FORGE = "https://git.example.com"


@pytest.mark.parametrize(
    ("url", "parent", "expected"),
    [
        ("../lib.git", f"{FORGE}/acme/app.git", f"{FORGE}/acme/lib.git"),
        ("./lib", f"{FORGE}/acme/app/", f"{FORGE}/acme/app/lib"),
        ("../../../../other.example/x", f"{FORGE}/acme/app", f"{FORGE}/other.example/x"),
        ("../lib", "git@git.example.com:acme/app.git", "ssh://git.example.com/acme/lib"),
        ("../lib", "/home/app", "/home/lib"),
        ("../lib", "file:///home/app", "file:///home/lib"),
        ("https://other.example/lib", FORGE, "https://other.example/lib"),
    ],
)
def test_a_relative_url_starts_from_the_parents(url, parent, expected):
    assert resolve_url(url, parent) == expected


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("git@other.example:a/b.git", "https://other.example/a/b.git"),
        ("ssh://git@other.example:2222/a/b", "https://other.example/a/b"),
        ("git://other.example/a", "https://other.example/a"),
        ("http://user:password@Other.example:8080/a", "http://other.example:8080/a"),
        *(
            (url, None)
            for url in ("/home/lib", "file:///home/lib", "ext::sh -c id", "-u x", "https://a:b/c", "")
        ),
    ],
)
def test_only_the_web_is_used(url, expected):
    assert http_url(url) == expected


@pytest.mark.parametrize(
    ("forge", "url", "expected"),
    [
        (FORGE, "http://GIT.example.com/acme/lib.git/", "acme/lib"),
        (FORGE, "git@git.example.com:group/sub/lib.git", "group/sub/lib"),
        (f"{FORGE}:3000/git", f"{FORGE}:3000/git/acme/lib", "acme/lib"),
        (f"{FORGE}:3000/git", "ssh://git@git.example.com:2222/acme/lib", "acme/lib"),
        (f"{FORGE}/git", f"{FORGE}/other/acme/lib", None),
        (FORGE, f"{FORGE}:8443/acme/lib", None),
        (FORGE, f"{FORGE}.other.example/acme/lib", None),
        (FORGE, f"{FORGE}@other.example/acme/lib", None),
        (FORGE, f"{FORGE}/acme/../secret/lib", None),
        (FORGE, f"{FORGE}/acme/%2e%2e/secret/lib", None),
    ],
)
def test_a_repository_of_the_forge_is_known_by_its_exact_server_and_a_plain_name(forge, url, expected):
    assert repository_on(forge, url) == expected


def test_a_name_cannot_leave_the_git_folder():
    assert [*filter(is_safe_name, ["a/b c", "../a", "a/../..", "/a", r"..\a", "a\nb", ""])] == ["a/b c"]
