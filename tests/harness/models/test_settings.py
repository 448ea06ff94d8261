"""What `ModelInfo` claims is what the server was sent."""

import pytest

from codemode_harness.errors import RunError
from codemode_harness.models.fallbacks import default_temperature
from codemode_harness.models.protocol import Outage
from harness.models.support import PROVIDERS, ask, ask_then_describe, scripted, using
from scripted_server import REPLY, ScriptedServer, anthropic_reply, error, ollama_reply, openai_reply


def settings_in(body):
    framing = ("model", "messages", "tools", "tool_choice", "options", "stream", "truncate", "shift")
    return {name: value for name, value in body.items() if name not in framing} | body.get("options", {})


async def describe(model):
    return model.info


@pytest.mark.parametrize("provider", PROVIDERS)
def test_sampling_is_what_is_sent_with_provider_options(provider):
    info, [body] = scripted(
        provider, [REPLY[provider]("4")], ask_then_describe, provider_options={"top_p": 0.5}
    )
    assert info.sampling == settings_in(body)
    assert (info.sampling["temperature"], info.sampling["top_p"], info.notes) == (0, 0.5, ())


@pytest.mark.parametrize("provider", ["openai", "ollama"])
def test_repeats_are_not_seeded_into_copies_of_each_other(provider):
    _, [body] = scripted(provider, [REPLY[provider]("4")], ask, temperature=0.7)
    assert settings_in(body)["temperature"] == 0.7
    assert "seed" not in settings_in(body)


def test_a_key_among_the_provider_options_is_sent_and_not_shown():
    options = {"gateway": {"api_key": "hunter2"}}
    info, [body] = scripted("openai", [openai_reply("4")], ask_then_describe, provider_options=options)
    assert body["gateway"] == {"api_key": "hunter2"}
    assert "hunter2" not in str(info)


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
@pytest.mark.parametrize("words", ["`temperature` is deprecated for this model.", "Bad request"])
def test_a_refused_temperature_is_dropped_once_and_not_claimed(provider, words):
    async def twice(model):
        await ask(model)
        return await ask_then_describe(model)

    info, bodies = scripted(
        provider, lambda body: error(400, words) if "temperature" in body else REPLY[provider]("4"), twice
    )
    assert ["temperature" in body for body in bodies] == [True, False, False]
    assert info.sampling == settings_in(bodies[-1])
    assert "sampling was the provider's default" in info.notes[0]


def test_a_reasoning_models_refusals_are_met_one_by_one():
    def answer(body):
        if "max_tokens" in body:
            return error(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.")
        for name in ("parallel_tool_calls", "temperature"):
            if name in body:
                return error(400, f"Unsupported parameter: '{name}'.")
        return openai_reply("4")

    info, _ = scripted("openai", answer, ask_then_describe, thinking=True, max_output_tokens=900)
    assert info.sampling == {"max_completion_tokens": 900, "reasoning_effort": "medium"}
    assert len(info.notes) == 2


def test_settings_do_not_change_once_the_model_has_answered():
    async def twice(model):
        await ask(model)
        await ask(model)

    with pytest.raises(RunError, match="temperature"):
        scripted("openai", [openai_reply("4"), error(400, "no temperature"), openai_reply("4")], twice)


def test_a_setting_is_kept_if_dropping_it_did_not_help():
    async def after_a_failure(model):
        with pytest.raises(Outage):
            await ask(model)
        return model.info

    info, _ = scripted("openai", [error(400, "Bad request"), error(503, "Busy")], after_a_failure)
    assert (info.sampling["temperature"], info.notes) == (0, ())


def test_a_provider_option_is_never_dropped():
    script = [error(400, "no temperature"), openai_reply("4")]
    with pytest.raises(RunError, match="no temperature"):
        scripted("openai", script, ask, provider_options={"temperature": 0.2})


def test_an_older_claude_thinks_to_a_budget():
    def answer(body):
        adaptive = body["thinking"]["type"] == "adaptive"
        return (
            error(400, "adaptive thinking is not supported on this model")
            if adaptive
            else anthropic_reply("4")
        )

    info, _ = scripted("anthropic", answer, ask_then_describe, thinking=True)
    assert info.sampling == {"max_tokens": 16384, "thinking": {"type": "enabled", "budget_tokens": 8192}}


@pytest.mark.parametrize("provider", [pytest.param("openai", marks=pytest.mark.slow), "anthropic"])
@pytest.mark.parametrize("strict", [True, False])
def test_only_the_makers_api_is_known_to_enforce_schemas_or_not(provider, strict, monkeypatch):
    monkeypatch.setenv(f"{provider.upper()}_API_KEY", "unused")
    assert using(f"{provider}/m", describe, strict_tools=strict).schemas_enforced is strict
    elsewhere, _ = scripted(provider, [], describe, strict_tools=strict)
    assert (elsewhere.schemas_enforced, bool(elsewhere.notes)) == (None, strict)


def test_ollama_may_not_cut_the_prompt_and_its_window_is_the_real_one():
    info, [body] = scripted("ollama", [ollama_reply("4")], ask_then_describe, context_window=100_000)
    assert (body["truncate"], body["shift"], body["think"]) == (False, False, False)
    assert info.context_window == body["options"]["num_ctx"] == 32768
    assert "lowered to 32768" in info.notes[0]


def test_ollama_thinks_only_with_a_model_that_can():
    with ScriptedServer([ollama_reply("4")], capabilities=["tools", "thinking"]) as server:
        using("ollama/m", ask, base_url=server.url, thinking=True)
    assert server.bodies[0]["think"] is True
    with pytest.raises(RunError, match="no thinking mode"):
        scripted("ollama", [], ask, thinking=True)


@pytest.mark.parametrize(("version", "tokens", "note"), [("0.30.0", None, "cached"), ("0.9.6", 100, "older")])
def test_an_ollama_that_miscounts_or_cuts_is_named(version, tokens, note, monkeypatch):
    async def both(model):
        return await ask(model), model.info

    with ScriptedServer([ollama_reply("4")], ollama_version=version) as server:
        monkeypatch.setenv("OLLAMA_HOST", server.url.removeprefix("http://127.0.0.1"))
        reply, info = using("ollama/m", both)
    assert (reply.usage.input_tokens, info.server) == (tokens, f"ollama {version}")
    assert note in info.notes[0]


def test_the_default_temperature_is_zero_except_for_gemini_3_and_later():
    own = ["google/gemini-3-flash-preview", "openrouter/google/gemini-3.1-pro", "openai/gemini-flash-latest"]
    cold = ["google/gemini-2.5-flash", "google/gemini-1.5-pro-latest", "ollama/gemma3", "local"]
    assert [default_temperature(model) for model in (*own, *cold)] == [None] * 3 + [0] * 4
