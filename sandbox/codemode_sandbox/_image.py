"""The `docker` sandbox's image, named after its content so that an upgrade never runs an old worker."""

import hashlib
import io
import os
import tarfile
from pathlib import Path, PurePosixPath

import docker

from codemode_sandbox._worker.time_zones import zone_files
from codemode_sandbox.protocol import SandboxError

BASE_IMAGE_VARIABLE = "CODEMODE_DOCKER_BASE"
_PACKAGE = Path(__file__).parent


def ensure_image(api: docker.APIClient) -> str:
    files = build_context()
    base = os.environ.get(BASE_IMAGE_VARIABLE)
    tag = f"codemode-sandbox:{hashlib.sha256(repr((base, files)).encode()).hexdigest()[:16]}"
    if api.images(name=tag, quiet=True):
        return tag
    steps = api.build(
        fileobj=_archive(files),
        custom_context=True,
        tag=tag,
        buildargs={"BASE_IMAGE": base} if base else {},
        network_mode="none",
        forcerm=True,
        rm=True,
        decode=True,
        use_config_proxy=False,
    )
    for step in steps:
        if "error" in step:
            raise SandboxError(
                f"The sandbox's image can't be built: {step['error'].strip()}. If its base can't be pulled, "
                f"set {BASE_IMAGE_VARIABLE} to a local image that has Python 3.11 or later."
            )
    return tag


def build_context() -> dict[str, bytes]:
    """The files for the image's build, at their paths in a checkout, so that one Dockerfile serves both."""
    in_wheel, in_checkout = _PACKAGE / "Dockerfile", _PACKAGE.parent.parent / "Dockerfile"
    files = {"Dockerfile": (in_wheel if in_wheel.exists() else in_checkout).read_bytes()}
    for path in sorted(_PACKAGE.rglob("*.py")):
        name = PurePosixPath("sandbox", *path.relative_to(_PACKAGE.parent).parts)
        files[str(name)] = path.read_bytes()
    # A base image may have no time zones of its own.
    files |= {f"sandbox/{_PACKAGE.name}/zoneinfo/{key}": data for key, data in zone_files().items()}
    return files


def _archive(files: dict[str, bytes]) -> io.BytesIO:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, data in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))
    buffer.seek(0)
    return buffer
