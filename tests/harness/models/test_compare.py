"""What a server does, as `harness compare` reports it. The token figures are the scripts' own."""

import json
from pathlib import Path

import pytest

from harness.models.support import DOOR, PROVIDERS
from scripted_server import REPLY, Http, ScriptedServer, anthropic_reply, error, ollama_reply, openai_reply

SUM = ("sum_column", {"table": "orders", "column": "amount"})


@pytest.fixture
def against(compare):
    """`play(task, step)` answers the episodes' requests. Returns the tool list's figures and the summary."""

    def run(provider, play, *arguments, refuse=lambda body: None, url=lambda url: url):
        steps = {}

        def answer(body):
            said = json.dumps(body["messages"])
            if refusal := refuse(body):
                return refusal
            if DOOR in said:
                return REPLY[provider](calls=[("get_door_code", {"door": "north"})], tokens=(5000, 20))
            task = next(name for name in ("First", "Second", "Third") if f"{name}:" in said)
            steps[task] = steps.get(task, 0) + 1
            return play(task, steps[task])

        with ScriptedServer(answer) as server:
            model = ["-m", f"{provider}/m", "--base-url", url(server.base_url(provider))]
            summary = compare(*model, "--modes", "tools", *arguments)
        assert (summary["complete"], summary["excluded"]) == (True, 0)
        return summary["modes"]["tools"], summary

    return run


def test_a_vanished_call_is_a_bad_reply_that_costs_its_tokens(against):
    arm, _ = against("ollama", lambda *_: ollama_reply(tokens=(200, 37)), "--tasks", "1")
    assert arm["outcomes"] == {"bad_reply": 1}
    assert (arm["round_trips"], arm["input_tokens"], arm["output_tokens"]) == (1, 200, 37)


@pytest.mark.slow
def test_a_parse_error_counts_against_the_model_and_the_run_goes_on(against):
    asked = []

    def play(task, step):
        asked.append(task)
        if len(asked) == 2:
            return Http(500, {"error": "error parsing tool call: raw='{\"table\"', err=unexpected end"})
        return ollama_reply("ANSWER: 20")

    arm, _ = against("ollama", play)
    assert sorted(asked) == ["First", "Second", "Third"]
    assert (arm["episodes"], arm["outcomes"]) == (3, {"correct": 2, "bad_reply": 1})
    assert (arm["round_trips"], arm["retries"], arm["unknown_usage"], arm["input_tokens"]) == (3, 0, 1, 200)


def test_cut_off_arguments_cost_one_call_and_leave_the_history_valid(against):
    script = [
        openai_reply(calls=[(SUM[0], '{"id": 4')]),
        openai_reply(calls=[SUM]),
        openai_reply("ANSWER: 20"),
    ]
    arm, _ = against("openai", lambda _, step: script[step - 1], "--tasks", "1")
    assert (arm["outcomes"], arm["round_trips"]) == ({"correct": 1}, 3)
    assert arm["calls"] == {"invalid_arguments": 1, "ok": 1}


@pytest.mark.slow
@pytest.mark.parametrize("provider", PROVIDERS)
def test_three_parallel_calls_are_one_round_trip(against, provider):
    script = [
        REPLY[provider](calls=[SUM] * 3, tokens=(500, 60)),
        REPLY[provider]("ANSWER: 20", tokens=(7, 1)),
    ]
    arm, _ = against(provider, lambda _, step: script[step - 1], "--tasks", "1")
    assert (arm["round_trips"], arm["tool_calls"], arm["calls"]) == (2, 3, {"ok": 3})
    assert (arm["input_tokens"], arm["output_tokens"], arm["correct"]) == (507, 61, 1)


@pytest.mark.slow
@pytest.mark.parametrize("provider", ["anthropic", "openai"])
def test_input_tokens_include_cached_ones(against, provider):
    cache = {"cache_read_input_tokens": 900, "cache_creation_input_tokens": 88}
    replies = {
        "anthropic": anthropic_reply("ANSWER: 20", tokens=(12, 5), **cache),
        "openai": openai_reply("ANSWER: 20", tokens=(1000, 5), prompt_tokens_details={"cached_tokens": 900}),
    }
    arm, _ = against(provider, lambda *_: replies[provider], "--tasks", "1")
    assert (arm["input_tokens"], arm["cached_tokens"]) == (1000, 900)


@pytest.mark.slow
@pytest.mark.parametrize("provider", ["anthropic", "openai"])
def test_a_server_that_refuses_temperature(against, provider):
    arm, summary = against(
        provider,
        lambda *_: REPLY[provider]("ANSWER: 20"),
        refuse=lambda body: "temperature" in body and error(400, "Unsupported parameter"),
    )
    assert (arm["correct"], arm["round_trips"], arm["retries"]) == (3, 3, 0)
    assert "temperature" not in arm["sampling"]
    assert any("sampling was the provider's default" in warning for warning in summary["warnings"])


def test_no_key_reaches_the_summary_or_the_run(against, monkeypatch):
    keys = ["sk-in-the-environment-01", "sk-in-the-login-000002", "sk-in-the-query-000003"]
    monkeypatch.setenv("OPENAI_API_KEY", keys[0])
    _, summary = against(
        "openai",
        lambda *_: error(500, f"error parsing tool call for {keys}"),
        url=lambda url: f"{url.replace('://', f'://me:{keys[1]}@')}?key={keys[2]}",
    )
    kept = json.dumps(summary) + "".join(path.read_text() for path in Path(summary["run"]).iterdir())
    assert "error parsing tool call for" in kept
    assert not [key for key in keys if key in kept]
