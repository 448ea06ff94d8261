"""Installs Cloudflare's package and workerd into the user's cache, once."""

import hashlib
import json
import platform
import shutil
import subprocess
import sys
import tempfile
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout
from platformdirs import user_cache_path

from codemode_harness.errors import RunError
from codemode_tasks.tools.processes import last_lines

_MANIFEST, _ENTRY = Path(__file__).with_name("package.json"), Path(__file__).with_name("packages.js")
VERSIONS: dict[str, str] = json.loads(_MANIFEST.read_text())["dependencies"]
# The programs come in optional packages, one for each platform, so no install script is needed.
_NPM = (
    *("install", "--ignore-scripts", "--include=optional", "--engine-strict=false"),
    *("--no-package-lock", "--no-audit", "--no-fund", "--loglevel=error"),
)
_ESBUILD = ("--bundle", "--format=esm", "--conditions=workerd,worker,browser", "--external:cloudflare:*")
_MOST_SECONDS = 900


@dataclass(frozen=True)
class Install:
    """A folder with the two files that are kept. Neither needs Node.js."""

    folder: Path

    @property
    def workerd(self) -> Path:
        return self.folder / "workerd"

    @property
    def bundle(self) -> Path:
        return self.folder / _ENTRY.name

    @property
    def is_whole(self) -> bool:
        return self.workerd.is_file() and self.bundle.is_file()


def installed() -> Install:
    """The install in the user's cache, which is made if it isn't there. Raises `RunError`."""
    digest = hashlib.sha256(_MANIFEST.read_bytes() + _ENTRY.read_bytes()).hexdigest()[:8]
    name = f"{VERSIONS['@cloudflare/codemode']}-{sys.platform}-{platform.machine()}-{digest}"
    install = Install(user_cache_path("codemode-harness") / "cloudflare" / name)
    if install.is_whole:
        return install
    if (npm := shutil.which("npm")) is None:
        raise RunError(
            "`cloudflare` needs npm once, to install Cloudflare's packages, and there is none on PATH. "
            "Install Node.js 20 or later, which includes it, and run this again."
        )
    try:
        install.folder.parent.mkdir(parents=True, exist_ok=True)
        with _our_turn(FileLock(install.folder.with_name(f"{name}.lock"))):
            if not install.is_whole:
                _make(install, npm)
    except OSError as error:
        raise RunError(
            f"Can't install Cloudflare's packages into {install.folder}: {error.strerror}. Make room "
            "there, or set XDG_CACHE_HOME to a folder in which you can write and run programs."
        ) from None
    return install


def _our_turn(lock: FileLock) -> AbstractContextManager[object]:
    try:
        return lock.acquire(blocking=False)
    except Timeout:
        _say("Waiting for another run, which is installing Cloudflare's packages")
        return lock.acquire()


def _make(install: Install, npm: str) -> None:
    """Build it beside its place, and move it there whole."""
    _say(
        f"Installing @cloudflare/codemode {VERSIONS['@cloudflare/codemode']} and workerd "
        f"{VERSIONS['workerd']} with npm into {install.folder} (160 MB, first run only)"
    )
    parent, prefix = install.folder.parent, f"{install.folder.name}.partial-"
    for left_over in (install.folder, *parent.glob(f"{prefix}*")):
        shutil.rmtree(left_over, ignore_errors=True)
    # A new name, since the npm of a run that was killed may still be writing.
    scratch = Path(tempfile.mkdtemp(prefix=prefix, dir=parent))
    built = Install(scratch / "built")
    try:
        built.folder.mkdir()
        for file in (_MANIFEST, _ENTRY):
            shutil.copyfile(file, scratch / file.name)
        _run([npm, *_NPM], scratch, "Check that npm can reach its registry, as with `npm ping`.")
        _program(scratch, "@cloudflare/workerd-*", "workerd").replace(built.workerd)
        esbuild = _program(scratch, "@esbuild/*", "esbuild")
        _run([str(esbuild), _ENTRY.name, *_ESBUILD, f"--outfile={built.bundle}"], scratch, "Run this again.")
        _run([str(built.workerd), "--version"], scratch, "On Linux, it needs glibc 2.35 or later.")
        built.folder.replace(install.folder)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _program(folder: Path, package: str, name: str) -> Path:
    if (program := next(folder.glob(f"node_modules/{package}/bin/{name}"), None)) is None:
        raise RunError(
            f"npm installed no {name} for {sys.platform} on {platform.machine()}. `cloudflare` needs Linux "
            "or macOS, on x86-64 or ARM64. If this is one of those, the download failed: run this again."
        )
    return program


def _run(command: list[str], folder: Path, advice: str) -> None:
    failure = f"Can't install Cloudflare's packages, since {Path(command[0]).name}"
    try:
        done = subprocess.run(
            command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace",
            timeout=_MOST_SECONDS,
        )  # fmt: skip
    except subprocess.TimeoutExpired:
        raise RunError(f"{failure} took over {_MOST_SECONDS // 60} minutes. {advice}") from None
    except OSError as error:
        raise RunError(f"{failure} can't be run: {error.strerror}. {advice}") from None
    if done.returncode:
        # npm gives the cause first, and then general advice.
        cause = last_lines("\n".join(done.stderr.strip().splitlines()[:4]))
        raise RunError(f"{failure} failed: {cause or f'exit status {done.returncode}'}. {advice}")


def _say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)
