"""Download and convert weights. It runs as a child process, so that Ctrl-C can stop it at once.

Progress goes to standard error. Standard output gets the GGUF file's path, or the reason for a failure.
"""

import signal
import sys
import tempfile
from pathlib import Path

from huggingface_hub import hf_hub_download
from huggingface_hub.utils import logging
from huggingface_hub.utils.tqdm import disable_progress_bars

from codemode_harness.models.local.convert import convert
from codemode_harness.models.local.weights import Checkpoint, HubFile, locate


def fetch(weights: Checkpoint | HubFile) -> Path:
    if isinstance(weights, HubFile):
        _say(f"Fetching {weights.filename} from {weights.repository}")
        return Path(hf_hub_download(weights.repository, weights.filename))

    _say(f"Downloading {weights.repository} (first run only)")
    files = [Path(hf_hub_download(weights.repository, name)) for name in weights.files]
    _say(f"Converting it to {weights.path}")
    weights.path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=weights.path.parent) as scratch:
        partial = Path(scratch, weights.path.name)
        convert(files[0].parent, partial, weights.quantization, _show_progress)
        return partial.replace(weights.path)


def _say(text: str, end: str = "\n") -> None:
    print(text, end=end, file=sys.stderr, flush=True)


def _show_progress(done: int, total: int) -> None:
    line = f"  {done} of {total} tensors"
    if sys.stderr.isatty():
        _say(f"\r{line}", end="\n" if done == total else "")
    elif 4 * done // total > 4 * (done - 1) // total:
        _say(line)


def main(name: str) -> int:
    # Exiting by an exception lets the temporary folder, with its half-written file, be removed.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    logging.set_verbosity_error()  # type: ignore[no-untyped-call]
    if not sys.stderr.isatty():
        disable_progress_bars()
    try:
        weights = locate(name)
        print(weights if isinstance(weights, Path) else fetch(weights))
    except Exception as error:
        print(f"{type(error).__name__}: {error}")
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
