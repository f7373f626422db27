"""Toolchains for Go, Rust, Java, CMake and .NET."""

import re
import shlex

from policy.config.inference.folder import Folder
from policy.config.inference.toolchain import Recipe, Toolchain, make_ignored_dir


def _go(folder: Folder) -> Recipe | None:
    if "vendor/modules.txt" in folder.paths and folder.contains(r"^go 1\.(?:1[0-3]|\d)\b", "go.mod"):
        return Recipe(test="go test -mod=vendor ./...")  # Go uses the folder by itself only from 1.14 on.
    needs_any = folder.has("go.sum") and not folder.has("vendor")
    return Recipe(test="go test ./...", install=("go mod download",) if needs_any else ())


def _rust(folder: Folder) -> Recipe | None:
    test = "CARGO_TARGET_DIR=/cache/cargo-target cargo test --workspace --no-fail-fast"
    return Recipe(test=test, install=("cargo fetch",))


def _java(folder: Folder) -> Recipe | None:
    if folder.has("pom.xml"):
        maven = f"{'./mvnw' if folder.has('mvnw') else 'mvn'} -B -ntp"
        # go-offline fails on modules that depend on each other, though their tests run. So it may fail, and
        # `help` shows whether anything can be downloaded at all.
        install = (f"{maven} -q -N dependency:help", f"{maven} --fail-never dependency:go-offline")
        return Recipe(test=f"{maven} --fail-at-end test", install=install)
    if folder.has(*_GRADLE):
        gradle = f"{'./gradlew' if folder.has('gradlew') else 'gradle'} --no-daemon"
        return Recipe(test=f"{gradle} --continue test", install=(f"{gradle} dependencies",))
    return None


def _cmake(folder: Folder) -> Recipe | None:
    if not folder.contains(
        r"(?i)^[ \t]*+(?:enable_testing|add_test) *\(|^[ \t]*+include *\( *CTest", "CMakeLists.txt"
    ):
        return None
    options = re.findall(
        r"(?im)^[ \t]*+(?:cmake_dependent_)?option *\(\s*+(\w++)", folder.text("CMakeLists.txt")
    )
    switches = [
        f" -D{name}=ON"
        for name in dict.fromkeys(options)
        if re.fullmatch(r"(?i)(?:[a-z\d]+_)?(?:(?:build|enable|with)_)?(?:unit_?)?test(?:s|ing)?", name)
        and not re.match(r"(?i)(?:no|skip|disable|without)_", name)
    ]
    place = "build-tests" if folder.has("build") else "build"
    configure = f"cmake -S . -B {place}{''.join(switches)}"
    build = f'cmake --build {place} --parallel "$(nproc)"'
    return Recipe(
        test=f"{configure} >/dev/null && {build} && ctest --test-dir {place} --output-on-failure",
        # Built ahead so that gates start warm. A compile error is for the test command to report.
        install=(make_ignored_dir(place), configure, f"{build} || true"),
    )


def _dotnet(folder: Folder) -> Recipe | None:
    solutions = folder.glob("*.sln", "*.slnx")
    projects = [
        name for name in folder.glob(*_PROJECTS) if folder.contains(r"(?i)test\.sdk|[xn]unit|mstest", name)
    ]
    if not projects and not (solutions and folder.find(r"(?i)(?:test|spec).*\.(?:cs|fs|vb)proj$")):
        return None
    target = shlex.quote(f"./{min(solutions or projects, key=len)}")
    return Recipe(test=f"dotnet test {target}", install=(f"dotnet restore {target}",))


_GRADLE = ("build.gradle*", "settings.gradle*", "gradlew")
_PROJECTS = ("*.csproj", "*.fsproj", "*.vbproj")

GO = Toolchain(
    name="go",
    manifests=("go.mod",),
    sources="*.go",
    tests=r"_test\.go$",
    recipe=_go,
    covers=lambda _outer, _inner: False,
)
RUST = Toolchain(
    name="rust",
    manifests=("Cargo.toml",),
    sources="*.rs",
    # Any source file may hold tests.
    tests=r"\.rs$",
    recipe=_rust,
    covers=lambda outer, _inner: "workspace" in outer.toml("Cargo.toml"),
)
JAVA = Toolchain(
    name="java",
    manifests=("pom.xml", *_GRADLE),
    sources="*.{java,kt,scala,groovy}",
    tests=r"(?:^|/)src/\w*[tT]est/",
    recipe=_java,
)
CMAKE = Toolchain(
    name="cmake",
    manifests=("CMakeLists.txt",),
    sources="*.{c,cc,cpp,cxx,h,hh,hpp}",
    tests=r"(?i)test.*\.(?:c|cc|cpp|cxx)$",
    recipe=_cmake,
)
DOTNET = Toolchain(
    name="dotnet",
    manifests=("*.sln", "*.slnx", *_PROJECTS),
    sources="*.{cs,fs,vb}",
    tests=r"(?i)(?:test|spec).*\.(?:cs|fs|vb)$",
    recipe=_dotnet,
)
