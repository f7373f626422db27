"""`mergewright run` on a local repository that keeps files in LFS."""

from hashlib import sha256

from tests.cli.test_run import TEXT, repo, run_json  # noqa: F401
from tests.support.repos import lfs_pointer


def test_a_kept_patch_has_its_lfs_content_in_the_repository(repo):  # noqa: F811
    repo.commit({".gitattributes": "durations.py filter=lfs\n"})
    fixed = (repo.path / "durations.py").read_bytes().replace(b"total = int(", b"total += int(")

    code, result = run_json(repo, TEXT, "--mode", "no-push")
    repo.git("apply", result["patch"])

    oid = sha256(fixed).hexdigest()
    assert (code, (repo.path / "durations.py").read_text()) == (0, lfs_pointer(fixed))
    assert (repo.path / ".git/lfs/objects" / oid[:2] / oid[2:4] / oid).read_bytes() == fixed
