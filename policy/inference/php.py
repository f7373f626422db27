"""PHP: Composer; Pest, PHPUnit or Composer's `test` script."""

from policy.inference.folder import Folder, string, table
from policy.inference.toolchain import Recipe, Toolchain

_SETTINGS = ("phpunit.xml", "phpunit.xml.dist", "phpunit.dist.xml")
_TESTS = r"Test\.php$"


def _recipe(folder: Folder) -> Recipe | None:
    manifest = folder.json("composer.json")
    required = {*table(manifest, "require"), *table(manifest, "require-dev")}
    programs = string(manifest, "config", "bin-dir") or "vendor/bin"
    # The machine's PHPUnit serves a project that does not install its own.
    on_path = f'PATH="$PWD/{programs if programs.replace("/", "").isalnum() else "vendor/bin"}:$PATH"'
    if "pestphp/pest" in required:
        test = f"{on_path} pest"
    elif folder.has(*_SETTINGS):
        test = f"{on_path} phpunit"
    elif "test" in table(manifest, "scripts"):
        test = "composer run-script --no-interaction test"
    elif folder.find(f"^tests/.*{_TESTS}"):
        test = f"{on_path} phpunit tests"
    else:
        return None
    install = ("composer install --no-interaction --no-progress",) if folder.has("composer.json") else ()
    return Recipe(test=test, install=install)


PHP = Toolchain(
    name="php", manifests=("composer.json", *_SETTINGS), sources="*.php", tests=_TESTS, recipe=_recipe
)
