"""A fenced block ends a reply as a native call does, and thinking is set aside in every mode."""

import json

import pytest

from codemode_harness import prompts
from codemode_harness.log.storage import read_run
from codemode_harness.results.analysis import summarize
from fakes import calls, code, decisions, results, say
from scripted_server import REPLY, ScriptedServer, anthropic_reply, error

TOTAL = "```python\nprint(sum_column('orders', 'amount'))\n```"
DRAFT = "```python\nprint(count_rows('orders'))\n```"
INVENTED = "\n\nOutput:\n12345\n\nANSWER: 12345"
# Anthropic's SDK takes seconds to import.
PROVIDERS = [pytest.param(name, marks=[pytest.mark.slow] * (name == "anthropic")) for name in REPLY]


def stop_texts(body):
    return body.get("stop") or body.get("stop_sequences") or body.get("options", {}).get("stop") or []


def replies_in(body):
    """The model's earlier replies in this episode. The suites here have no worked examples."""
    contents = [one["content"] for one in body["messages"] if one["role"] == "assistant"]
    return [c if isinstance(c, str) else "".join(block.get("text", "") for block in c) for c in contents]


@pytest.fixture
def served_run(harness, suite, tmp_path):
    """Run `code` against a server that writes these texts in turn, and counts a token for each character."""

    def run(provider, texts, *flags, mode="code", stops="obeyed", reply=None, parameters=None):
        def script(body):
            if "total amount" not in json.dumps(body):
                return REPLY[provider]("OK")
            if stops == "refused" and stop_texts(body):
                return error(400, "Unsupported parameter.")
            text = texts[len(replies_in(body))]
            for stop in stop_texts(body) if stops == "obeyed" else ():
                text = text.partition(stop)[0]
            return (reply or REPLY[provider])(text, tokens=(1000, len(text)))

        with ScriptedServer(script) as server:
            server._about_ollama["/api/show"]["parameters"] = parameters
            model = ["-m", f"{provider}/m", "--base-url", server.base_url(provider), "--modes", mode]
            model += ["--code-format", "fenced"]
            harness("compare", suite(examples=[]), *model, "-o", str(tmp_path / "run"), *flags)
        log = read_run(tmp_path / "run")
        asked = [body for body in server.bodies if "total amount" in json.dumps(body)]
        return log.episodes[0], asked, " ".join(summarize(log).warnings)

    return run


@pytest.mark.parametrize("provider", PROVIDERS)
def test_generation_stops_where_the_model_would_invent_an_output(served_run, provider):
    episode, asked, warnings = served_run(provider, [TOTAL + INVENTED, "ANSWER: 20"])
    assert (episode.outcome, results(episode)) == ("correct", ["Output:\n20"])
    assert episode.requests[0].usage.output_tokens < len(TOTAL)
    assert [replies_in(body) for body in asked] == [[], [TOTAL]]
    assert "invent" not in warnings


@pytest.mark.slow
@pytest.mark.parametrize(
    ("provider", "stops", "sent"),
    [("openai", "refused", 3), ("anthropic", "refused", 3), ("ollama", "no", 2)],
)
def test_where_a_server_does_not_stop_the_invention_is_logged_and_not_replayed(
    served_run, provider, stops, sent
):
    episode, asked, warnings = served_run(provider, [TOTAL + INVENTED, "ANSWER: 20"], stops=stops)
    assert (episode.outcome, len(asked), replies_in(asked[-1])) == ("correct", sent, [TOTAL])
    assert [message.invented for message in episode.transcript if message.invented] == [INVENTED.strip()]
    assert "code: 1 reply went on to invent" in warnings


@pytest.mark.slow
def test_signed_thinking_comes_back_without_the_invented_text(served_run):
    signed = {"type": "thinking", "thinking": "Hm.", "signature": "s"}

    def thinking_reply(text, **usage):
        reply = anthropic_reply(text, **usage)
        return reply | {"content": [signed, *reply["content"]]}

    _, asked, _ = served_run("anthropic", [TOTAL + INVENTED, "ANSWER: 20"], stops="no", reply=thinking_reply)
    assert asked[-1]["messages"][1]["content"] == [signed, {"type": "text", "text": TOTAL}]


def test_an_ollama_model_keeps_its_own_stop_texts(served_run):
    parameters = 'stop                           "<|im_end|>"\ntop_k   3\nstop   "\\nUser:"'
    _, asked, _ = served_run("ollama", ["ANSWER: 20"], parameters=parameters)
    assert stop_texts(asked[0]) == ["<|im_end|>", "\nUser:", *prompts.STOP_TEXTS]


@pytest.mark.slow
@pytest.mark.parametrize("thinking", ["", "<think><code>final_answer(1)</code></think>"])
def test_an_outside_agent_stops_at_its_own_texts_but_not_within_thinking(served_run, thinking):
    block = "<code>final_answer(sum_column('orders', 'amount'))</code>"
    episode, asked, _ = served_run("openai", [f"{thinking}{block}Observation: 1"], mode="smolagents-code")
    assert "</code>" in stop_texts(asked[0])
    assert (episode.outcome, len(episode.requests), len(asked)) == ("correct", 1, 2 if thinking else 1)


def test_code_in_a_tool_call_needs_no_stop_text(served_run):
    _, asked, _ = served_run("openai", ["ANSWER: 20"], "--code-format", "tool")
    assert stop_texts(asked[0]) == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("texts", "printed", "resent"),
    [
        (
            ['```python\nprint("""a\n\nOutput:\nb""")\n```', "Output: 20\n\nANSWER: 20"],
            ["a\n\nOutput:\nb"],
            0,
        ),
        (['```python\nprint("""\n```\nOutput:""")\n```', "ANSWER: 20"], ["\n```\nOutput:"], 1),
        ([f"<think>{DRAFT}{INVENTED}</think>{TOTAL}", "ANSWER: 20"], ["20"], 1),
        ([TOTAL, "It printed this.\n```\nOutput:\n20\n```\nANSWER: 20"], ["20"], 1),
        ([TOTAL, "```sql\nSELECT 1\n```\nOutput: 20\nANSWER: 20"], ["20"], 1),
    ],
)
def test_a_stop_text_cuts_no_string_thought_or_final_answer(served_run, texts, printed, resent):
    episode, asked, warnings = served_run("openai", texts)
    assert (episode.outcome, results(episode)) == ("correct", [f"Output:\n{text}" for text in printed])
    assert [request.usage.output_tokens for request in episode.requests] == list(map(len, texts))
    assert (len(asked), "1 request went twice" in warnings) == (2 + resent, bool(resent))


def test_asking_again_gives_code_no_second_try(run, suite):
    replies = iter([say("I don't know:\n"), say("ANSWER: 20")])
    episode = run(suite(), lambda *_: next(replies), modes="code").episode
    assert (episode.outcome, len(episode.requests)) == ("no_answer", 1)
    assert episode.requests[0].spare.output_tokens == 10


@pytest.mark.slow
@pytest.mark.parametrize(
    "invented",
    [
        "Output: 123",
        "**Output:**\n123",
        "### Result\n123",
        "```\n123\n```",
        "```output\n123\n```",
        "The output is 123.",
        "So the total is known.\nANSWER: 123",
    ],
)
def test_blocks_run_in_order_up_to_an_invented_output(run, suite, invented):
    real = f"{DRAFT}\nNext, the total:\n{TOTAL}"
    script = [say(f"{real}\n{invented}\n```python\nprint(123)\n```"), say("ANSWER: 20")]
    done = run(suite(), script, modes="code")
    assert results(done.episode) == ["Output:\n3\n20"]
    assert done.model.requests[-1][0][-2].content == real


def test_a_native_call_after_an_invented_output_is_not_made(run, suite):
    script = [calls(("count_rows", {"table": "orders"}), text=TOTAL + INVENTED), say("ANSWER: 20")]
    episode = run(suite(), script, modes="hybrid").episode
    assert [call.tool for call in episode.calls] == ["sum_column"]
    assert "count_rows" in episode.transcript[-3].invented


def test_a_fence_line_inside_a_string_does_not_cut_the_block(run, suite):
    script = [code('text = """\n```\n</think>\n```python\n"""\nprint(len(text.split()))'), say("?")]
    assert results(run(suite(), script, modes="code").episode) == ["Output:\n3"]


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["tools", "search", "code", "hybrid"])
def test_thinking_is_logged_and_neither_run_nor_replayed(run, suite, mode):
    thought = f"<think>\n{DRAFT}\n</think>"
    in_code = mode in ("code", "hybrid")
    acting = say(thought + TOTAL) if in_code else calls(("sum_column", {}), text=thought)
    done = run(suite(), [acting, say(f"{thought}ANSWER: 20")], modes=mode)
    assert (done.episode.outcome, [call.tool for call in done.episode.calls]) == ("correct", ["sum_column"])
    replayed = done.model.requests[-1][0][-2]
    assert (replayed.content, replayed.thinking) == (TOTAL if in_code else "", thought)


def test_nothing_runs_in_any_mode_from_thinking_that_never_ends(run, suite):
    def script(question, turn, tools):
        return calls(("count_rows", {"table": "orders"}), text="<think>") if tools else say(f"<think>{DRAFT}")

    episodes = run(suite(), script).log.episodes
    assert [(episode.outcome, decisions(episode)) for episode in episodes] == [("no_answer", [])] * 2
