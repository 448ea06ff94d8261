"""Which weights a `local/` name means, and where they are kept."""

import os
from dataclasses import dataclass
from pathlib import Path

from platformdirs import user_cache_path

from codemode_harness.errors import UsageError

DEFAULT_REPOSITORY = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
GRANITE = "ibm-granite/granite-3.3-2b-instruct"
QUANTIZATIONS = {
    DEFAULT_REPOSITORY: "Q4_0",
    GRANITE: "Q4_0",
    # The small sizes are fast enough at eight bits.
    "HuggingFaceTB/SmolLM2-360M-Instruct": "Q8_0",
    "HuggingFaceTB/SmolLM2-135M-Instruct": "Q8_0",
}


@dataclass(frozen=True)
class Checkpoint:
    """An embedded model on the hub, which is converted once."""

    repository: str

    @property
    def is_smollm(self) -> bool:
        return self.repository != GRANITE

    @property
    def files(self) -> tuple[str, ...]:
        parts = ["model"] if self.is_smollm else ["model-00001-of-00002", "model-00002-of-00002"]
        described = ("config.json", "tokenizer.json", "tokenizer_config.json")
        return (*described, *(f"{part}.safetensors" for part in parts))

    @property
    def quantization(self) -> str:
        return QUANTIZATIONS[self.repository]

    @property
    def path(self) -> Path:
        name = self.repository.partition("/")[2]
        return user_cache_path("codemode-harness") / "models" / f"{name}-{self.quantization}.gguf"


@dataclass(frozen=True)
class HubFile:
    repository: str
    filename: str


def locate(name: str) -> Checkpoint | HubFile | Path:
    if name.lower() == "granite":
        return Checkpoint(GRANITE)
    for repository in QUANTIZATIONS:
        if name.lower() in (repository.lower(), repository.lower().partition("/")[2]):
            return Checkpoint(repository)
    path = Path(os.path.expanduser(name))  # noqa: PTH111  (Path.expanduser raises for an unknown user)
    if path.is_file():
        return _checked(path)
    if not name.lower().endswith(".gguf"):
        embedded = ", ".join(f"local/{known}" for known in QUANTIZATIONS)
        raise UsageError(
            f"local/{name} is neither a GGUF file nor an embedded model. Use local/PATH.gguf, "
            f"local/OWNER/REPO/FILE.gguf, or one of: {embedded}."
        )
    parts = name.split("/")
    if len(parts) < 3 or name.startswith(("/", ".", "~")) or Path(*parts[:2]).is_dir():
        raise UsageError(
            f"There is no file {path.absolute()}. Give local/relative/path.gguf, local//absolute/path.gguf, "
            "or local/OWNER/REPO/FILE.gguf for a file on the Hugging Face hub."
        )
    return HubFile("/".join(parts[:2]), "/".join(parts[2:]))


def _checked(path: Path) -> Path:
    try:
        with path.open("rb") as file:
            magic = file.read(4)
    except OSError as error:
        raise UsageError(f"Can't read {path}: {error.strerror}. Check its permissions.") from None
    if magic != b"GGUF":
        raise UsageError(f"{path} is not a GGUF file. Download it again, or name another model.")
    return path.absolute()
