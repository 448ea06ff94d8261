import subprocess
import sys

import pytest

from codemode_harness.errors import UsageError
from codemode_harness.models import DEFAULT_MODEL, check_model
from codemode_harness.models.local.weights import Checkpoint, HubFile, locate
from codemode_harness.models.protocol import ModelOptions

URL = "http://127.0.0.1:1"


@pytest.mark.parametrize(
    ("spec", "options", "said"),
    [
        ("olama/m", {}, "Did you mean 'ollama'"),
        ("gpt-5", {}, "openai/NAME, anthropic/NAME or reference"),
        ("ollama", {}, "-m ollama/NAME"),
        ("openai/", {}, "-m openai/NAME"),
        ("openai/m", {}, "export OPENAI_API_KEY="),
        ("anthropic/m", {}, "export ANTHROPIC_API_KEY="),
        ("openai/m", {"base_url": "localhost:8000"}, "--base-url isn't an http"),
        ("openai/m", {"base_url": "http://localhost:port"}, "--base-url isn't an http"),
        ("ollama/m", {"base_url": "http://[::1"}, "--base-url isn't an http"),
        ("openai/m", {"base_url": f"{URL}/v1/chat/completions"}, "without /chat/completions"),
        ("anthropic/m", {"base_url": f"{URL}/v1"}, "without /v1"),
        ("ollama/m", {"base_url": f"{URL}/v1/"}, "without /v1"),
        ("openai/m", {"base_url": URL, "context_window": 1024}, "can't set the context window"),
        ("anthropic/m", {"base_url": URL, "thinking": True, "max_output_tokens": 500}, "above 1024"),
        ("ollama/m", {"strict_tools": True}, "Drop --strict-tools"),
        ("ollama/m", {"provider_options": {"topk": 1}}, "nearest are: top_k"),
        ("ollama/m", {"provider_options": {"num_predict": -1}}, "whole number above 0"),
        ("ollama/m", {"provider_options": {"truncate": True}}, "sets 'truncate' itself"),
        ("ollama/m", {"temperature": float("nan")}, "0 or more"),
        ("local", {"max_output_tokens": 0}, "above 0"),
        ("local", {"base_url": URL}, "Drop --base-url"),
        ("local", {"thinking": True}, "no thinking mode"),
        ("local", {"strict_tools": True}, "Drop --strict-tools"),
        ("local", {"context_window": 9000}, "trained on 8192"),
        ("local/Qwen/Qwen3", {}, "local/OWNER/REPO/FILE.gguf"),
        ("local/missing.gguf", {}, "There is no file"),
        ("local//no/such/folder/m.gguf", {}, "There is no file /no/such/folder/m.gguf"),
        (f"local/{__file__}", {}, "is not a GGUF file"),
    ],
)
def test_bad_input_is_refused_in_a_line_with_the_fix(spec, options, said):
    with pytest.raises(UsageError) as refusal:
        check_model(spec, ModelOptions(**options))
    assert said in str(refusal.value)
    assert "\n" not in str(refusal.value)


def test_a_key_with_a_character_that_no_header_carries_is_refused_unshown(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-first\nsecond")
    with pytest.raises(UsageError, match="Copy the key again") as refusal:
        check_model("openai/m", ModelOptions())
    assert "first" not in str(refusal.value)


def test_local_names(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a/b").mkdir(parents=True)
    (tmp_path / "a/b/m.gguf").write_bytes(b"GGUF")
    assert locate(DEFAULT_MODEL.removeprefix("local/")) == Checkpoint("HuggingFaceTB/SmolLM2-1.7B-Instruct")
    assert locate("granite") == Checkpoint("ibm-granite/granite-3.3-2b-instruct")
    assert locate("smollm2-360m-instruct") == Checkpoint("HuggingFaceTB/SmolLM2-360M-Instruct")
    assert locate("a/b/m.gguf") == tmp_path / "a/b/m.gguf"
    assert locate("owner/repo/q4/m.gguf") == HubFile("owner/repo", "q4/m.gguf")
    with pytest.raises(UsageError, match="There is no file"):
        locate("a/b/typo.gguf")


@pytest.mark.slow
def test_importing_the_models_or_checking_one_loads_no_heavy_library():
    heavy = {"pydantic_ai", "openai", "anthropic", "ollama", "xllamacpp", "gguf", "huggingface_hub"}
    heavy |= {"aiohttp", "yarl", "numpy"}
    code = f"""
import sys, codemode_harness.models.preflight
from codemode_harness.models import check_model, protocol
for spec, url in ("local", None), ("ollama/m", None), ("openai/m", {URL!r}), ("anthropic/m", {URL!r}):
    check_model(spec, protocol.ModelOptions(base_url=url))
print(sorted({heavy} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
