"""Download and convert weights. It runs as a child process, so that Ctrl-C can stop it at once.

Progress goes to standard error. Standard output gets the GGUF file's path, or the reason for a failure.
"""

import json
import signal
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import gguf
import ml_dtypes  # noqa: F401  (teaches numpy the checkpoint's bfloat16)
import numpy as np
from huggingface_hub import hf_hub_download
from huggingface_hub.utils import logging
from huggingface_hub.utils.tqdm import disable_progress_bars
from numpy.typing import NDArray
from safetensors import safe_open

from codemode_harness.models.local.weights import Checkpoint, HubFile, locate

# Granite's own template leaves a model's calls out of the history. These are printed as it writes them.
_GRANITES_TURN = "message['content'] + '<|end_of_text|>"
_GRANITES_TURN_WITH_CALLS = """(message['content'] or '') }}
{%- for call in message['tool_calls'] or [] %}
    {{- '<|tool_call|>[' if loop.first else ', ' }}
    {{- {'name': call['function']['name'], 'arguments': call['function']['arguments']} | tojson }}
    {{- ']' if loop.last else '' }}
{%- endfor %}
{{- '<|end_of_text|>"""


def main(name: str) -> int:
    # Exiting by an exception lets the temporary folder, with its half-written file, be removed.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    logging.set_verbosity_error()  # type: ignore[no-untyped-call]
    if not sys.stderr.isatty():
        disable_progress_bars()
    try:
        weights = locate(name)
        print(weights if isinstance(weights, Path) else _fetch(weights))
    except Exception as error:
        print(f"{type(error).__name__}: {error}")
        return 1
    return 0


def _fetch(weights: Checkpoint | HubFile) -> Path:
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


def convert(source: Path, target: Path, quantization: str, on_tensor: Callable[[int, int], None]) -> None:
    """Write a checkpoint as a quantized GGUF file. `on_tensor` gets the tensors done, and their total."""
    config = _read(source / "config.json")
    writer = gguf.GGUFWriter(target, config["model_type"])
    writer.add_name(target.stem)
    writer.add_file_type(gguf.LlamaFileType[f"MOSTLY_{quantization}"])
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    _add_shape(writer, config)
    _add_tokenizer(writer, source, config)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    with ExitStack() as opened:
        parts = [
            opened.enter_context(safe_open(file, "numpy")) for file in sorted(source.glob("*.safetensors"))
        ]
        keys = {key: part for part in parts for key in part.keys()}  # noqa: SIM118 (it is no dict)
        for done, (key, checkpoint) in enumerate(keys.items(), 1):
            name = names.get_name(key, try_suffixes=(".weight",))
            if name is None:
                raise ValueError(f"the checkpoint has an unknown tensor, {key}")
            weights = checkpoint.get_tensor(key).astype(np.float32)
            if "q_proj" in key:
                weights = _interleave(weights, config["num_attention_heads"])
            elif "k_proj" in key:
                weights = _interleave(weights, config["num_key_value_heads"])
            if weights.ndim == 1:
                writer.add_tensor(name, weights)
            else:
                # The embedding is also the output layer, where four bits cost the most accuracy.
                kind = gguf.GGMLQuantizationType["Q8_0" if name == "token_embd.weight" else quantization]
                writer.add_tensor(name, gguf.quants.quantize(weights, kind), raw_dtype=kind)
            on_tensor(done, len(keys))

    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _read(path: Path) -> Any:
    return json.loads(path.read_bytes())


def _interleave(weights: NDArray[np.float32], heads: int) -> NDArray[np.float32]:
    """The rows in llama.cpp's order, which rotates adjacent rows where Transformers rotates two halves."""
    halves = weights.reshape(heads, 2, -1, weights.shape[1])
    return halves.swapaxes(1, 2).reshape(weights.shape)


def _add_shape(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])
    if config["model_type"] == "granite":
        writer.add_attention_scale(config["attention_multiplier"])
        writer.add_embedding_scale(config["embedding_multiplier"])
        writer.add_residual_scale(config["residual_multiplier"])
        writer.add_logit_scale(config["logits_scaling"])


def _add_tokenizer(writer: gguf.GGUFWriter, source: Path, config: dict[str, Any]) -> None:
    tokenizer = _read(source / "tokenizer.json")
    vocabulary = tokenizer["model"]["vocab"] | {
        one["content"]: one["id"] for one in tokenizer["added_tokens"]
    }
    merges = [one if isinstance(one, str) else " ".join(one) for one in tokenizer["model"]["merges"]]
    tokens = sorted(vocabulary, key=vocabulary.get)
    special = {token["content"] for token in tokenizer["added_tokens"] if token["special"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("refact" if config["model_type"] == "granite" else "smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType["CONTROL" if token in special else "NORMAL"] for token in tokens])
    writer.add_token_merges(merges)
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_pad_token_id(config["pad_token_id"])
    writer.add_add_bos_token(False)
    template = _read(source / "tokenizer_config.json")["chat_template"]
    writer.add_chat_template(template.replace(_GRANITES_TURN, _GRANITES_TURN_WITH_CALLS))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
