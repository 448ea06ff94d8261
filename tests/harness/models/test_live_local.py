"""The real embedded engine, with the smallest model."""

import asyncio
import json
import os
from pathlib import Path

import httpx
import pytest
from huggingface_hub import constants, hf_hub_download
from tokenizers import Tokenizer

from codemode_harness.errors import RunError
from codemode_harness.models.local.fetch import convert
from codemode_harness.models.local.weights import Checkpoint
from codemode_harness.models.preflight import PROBE
from codemode_harness.models.protocol import Request
from codemode_harness.records import Message, ToolCall
from harness.models.support import (
    DOOR,
    FIND_ORDERS,
    ONE_SHORT_TASK,
    TINY,
    ask,
    assert_one_real_pair,
    check,
    question,
    system,
    using,
)

pytestmark = pytest.mark.live

REPOSITORY = TINY.removeprefix("local/")
SENTENCE = "The purple elephant sold 4711 umbrellas in Lisbon."
COUNTING = "Continue this list: " + ", ".join(map(str, range(1, 50)))
TEMPLATE_WITH_TOOLS = """
{%- if tools %}<|im_start|>system
{{ tools | tojson }}<|im_end|>
{% endif %}
{%- for message in messages %}<|im_start|>{{ message.role }}
{{ message.content }}
{%- for call in message.tool_calls or [] %}<tool_call>
{"name": "{{ call.function.name }}", "arguments": {{ call.function.arguments | tojson }}}
</tool_call>{% endfor %}<|im_end|>
{% endfor %}
{%- if add_generation_prompt %}<|im_start|>assistant
{% endif %}"""


def test_a_first_run_converts_quietly_to_a_model_that_reads_and_counts_rightly(tmp_path, monkeypatch, capfd):
    monkeypatch.setenv("HF_HUB_CACHE", constants.HF_HUB_CACHE)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    Path("json.py").write_text("raise SystemExit('shadowed')")
    messages = [question(f'Repeat this sentence exactly: "{SENTENCE}"')]

    async def act(model):
        return await model.complete(Request(messages)), await model.render(Request(messages)), model.info

    reply, prompt, info = using(TINY, act, max_output_tokens=40)
    output = capfd.readouterr()
    assert output.out == ""
    assert [line.split()[0] for line in output.err.splitlines() if "tensors" not in line] == [
        "Downloading",
        "Converting",
    ]
    assert [path.suffix for path in (tmp_path / "cache/codemode-harness/models").iterdir()] == [".gguf"]
    assert SENTENCE in reply.message.content
    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json")).compile()
    assert reply.usage.input_tokens == len(tokenizer.encode(prompt).ids)
    assert (info.context_window, info.schemas_enforced) == (8192, False)


def test_a_count_of_tokens_is_what_the_request_then_takes(tiny_gguf):
    async def act(model):
        request = Request([system("Be brief."), question()], [FIND_ORDERS])
        return await model.count_tokens(request), (await model.complete(request)).usage.input_tokens

    for name in (TINY, f"local/{tiny_gguf}"):
        counted, read = using(name, act, max_output_tokens=1)
        assert counted == read > 0


def test_each_arms_prefix_stays_cached_while_the_others_run():
    prefixes = [" ".join(f"{word} {number}" for number in range(60)) for word in ("apple", "pear", "plum")]

    async def act(model):
        episodes = [[system(prefix), question(text)] for text in ("One?", "Two?") for prefix in prefixes]
        return [(await model.complete(Request(messages))).usage for messages in episodes]

    usages = using(TINY, act, max_output_tokens=1)
    assert all(usage.cached_tokens < 10 for usage in usages[:3])
    assert all(usage.cached_tokens > 230 and usage.input_tokens > usage.cached_tokens for usage in usages[3:])


def test_neither_the_prompt_nor_the_reply_is_shifted_out_of_the_window():
    async def act(model):
        return [await model.complete(Request([question(text)])) for text in ("word " * 300, COUNTING)]

    too_long, runs_over = using(TINY, act, context_window=256, provider_options={"ignore_eos": True})
    assert (too_long.fault, runs_over.fault) == ("context_overflow", "context_overflow")
    assert runs_over.usage.input_tokens + runs_over.usage.output_tokens == 256


def test_the_tools_reach_the_model_whole():
    assert not [doubt for doubt in using(TINY, check, max_output_tokens=8) if "tool list" in doubt]


def test_cancelling_stops_generation_and_closing_stops_the_engine(tiny_gguf):
    async def act(model):
        async def until_busy(wanted):
            async with asyncio.timeout(20):
                while (
                    json.loads((await model._transport.request("/slots")).text)[0]["is_processing"] != wanted
                ):
                    # The engine looks for dropped connections only after a quiet second.
                    await asyncio.sleep(1.5)

        request = asyncio.create_task(model.complete(Request([question()])))
        await until_busy(True)
        request.cancel()
        await until_busy(False)
        async with httpx.AsyncClient(trust_env=False) as stranger:
            keyless = await stranger.get(f"{model._engine.url}/slots")
        return keyless.status_code, model._engine.process.pid

    status, pid = using(
        f"local/{tiny_gguf}", act, max_output_tokens=8000, provider_options={"ignore_eos": True}
    )
    assert status == 401
    with pytest.raises(ProcessLookupError):
        os.kill(pid, 0)


def test_an_engine_that_dies_stops_the_run(tiny_gguf):
    async def act(model):
        model._engine.process.kill()
        await ask(model)

    with pytest.raises(RunError, match="stopped with status -9"):
        using(f"local/{tiny_gguf}", act)


def test_a_damaged_file_is_named(tiny_gguf, tmp_path):
    with tiny_gguf.open("rb") as whole:
        (tmp_path / "cut.gguf").write_bytes(whole.read(3_000_000))
    with pytest.raises(RunError, match=r"can't load .*cut\.gguf: .*error"):
        using(f"local/{tmp_path}/cut.gguf", ask)


def test_a_gguf_uses_its_own_template_and_the_engines_parser(tmp_path):
    for name in Checkpoint(REPOSITORY).files:
        if name != "tokenizer_config.json":
            (tmp_path / name).symlink_to(hf_hub_download(REPOSITORY, name))
    (tmp_path / "tokenizer_config.json").write_text(json.dumps({"chat_template": TEMPLATE_WITH_TOOLS}))
    convert(tmp_path, tmp_path / "tools.gguf", "Q4_0", lambda *_: None)

    # So small a model calls a tool only by imitation.
    shown = []
    for door in ("east", "west", "south"):
        call = ToolCall(id=door, name=PROBE.name, arguments=json.dumps({"door": door}))
        shown += [
            question(DOOR.replace("north", door)),
            Message(role="assistant", cause="example", calls=(call,)),
        ]

    async def act(model):
        return await model.complete(Request([*shown, question(DOOR)], [PROBE])), await check(model)

    reply, doubts = using(f"local/{tmp_path}/tools.gguf", act, max_output_tokens=40)
    assert [(call.name, [*json.loads(call.arguments)]) for call in reply.message.calls] == [
        (PROBE.name, ["door"])
    ]
    assert not [doubt for doubt in doubts if "template" in doubt]


def test_a_hub_file_comes_from_the_hubs_cache_and_its_toolless_template_is_named(
    tiny_gguf, tmp_path, monkeypatch
):
    repository, revision = tmp_path / "models--owner--repo", "0" * 40
    for folder in ("refs", f"snapshots/{revision}"):
        (repository / folder).mkdir(parents=True)
    (repository / "refs/main").write_text(revision)
    (repository / f"snapshots/{revision}/m.gguf").symlink_to(tiny_gguf)
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")

    async def act(model):
        return await check(model), model.info

    doubts, info = using("local/owner/repo/m.gguf", act, max_output_tokens=8, context_window=9000)
    assert f"lacks '{FIND_ORDERS.name}'" in doubts[-1]
    assert info.context_window == 8192
    with pytest.raises(RunError, match=r"Can't fetch local/owner/repo/other\.gguf"):
        using("local/owner/repo/other.gguf", act)


def test_compare_runs_both_modes_on_the_embedded_engine(compare):
    assert_one_real_pair(compare("-m", TINY, *ONE_SHORT_TASK), server="xllamacpp")
