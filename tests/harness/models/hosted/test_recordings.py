"""Real replies of the hosted vendors, replayed through the real clients.

VENDOR_RECORDINGS names their folder. Its `index.jsonl` has a line for each reply, with these keys:

file: The path of a reply's JSON body, or of a YAML cassette in pydantic-ai's form.
interaction: The reply's place in the cassette, from 0.
model: The model to replay it as. Without it, every reply in the file is replayed as Anthropic's or as
    OpenAI's Responses.
usage: Its input, cached, cache write, output and reasoning tokens.
billed: OpenRouter's `cost`, or null.
"""

import json
import os
from pathlib import Path

import pytest
import yaml

from codemode_harness.episode.meter import Budget
from codemode_harness.models.prices import Purchase, run_prices
from codemode_harness.models.protocol import Refusal, Request
from harness.models.support import FIND_ORDERS, ask, question, results, using
from scripted_server import Http, ScriptedServer
from vendor_server import DIALECTS

pytestmark = pytest.mark.slow
FOLDER = Path(os.environ["VENDOR_RECORDINGS"])
INDEX = [json.loads(line) for line in (FOLDER / "index.jsonl").read_text().splitlines()]
REPLIES = [entry for entry in INDEX if "model" in entry]
OTHERS = [entry for entry in INDEX if "model" not in entry]
SPEAK_CHAT = ("openrouter", "groq", "mistral", "deepseek")


class Replayer(ScriptedServer):
    """Gives one answer to every request, on any route."""

    def answer(self, request):
        self.requests.append(request)
        return self._script(request.body)


def answers_in(entry):
    """A file is a cassette of interactions, a list of steps, or one reply's body."""
    path = FOLDER / entry["file"]
    if path.suffix == ".json":
        whole = json.loads(path.read_text())
        return [Http(200, step["body"]) for step in whole.get("steps", [{"body": whole}])]
    recorded = [one["response"] for one in yaml.load(path.read_text(), yaml.CSafeLoader)["interactions"]]
    return [Http(one["status"]["code"], one.get("parsed_body")) for one in recorded]


def replay(model, answer, limit=None):
    """The reply or the refusal, and the request that sends the reply back."""

    async def act(client):
        try:
            reply = await ask(client)
        except Refusal as refusal:
            return refusal
        await client.complete(
            Request([question(), reply.message, *results(reply.message), question()], [FIND_ORDERS])
        )
        return reply

    vendor = model.partition("/")[0]
    with Replayer(lambda _: answer) as server:
        address = server.url + (DIALECTS[vendor].base if vendor in DIALECTS else "/v1")
        return using(model, act, base_url=address, max_output_tokens=limit), server.bodies[-1]


def counts(usage):
    """In the index's order. It has 0 for a count that the vendor left out."""
    names = ("input", "cached", "cache_write", "output", "reasoning")
    return [getattr(usage, f"{name}_tokens") or 0 for name in names]


def calls_in(value):
    """The names of the client's own tools that a body calls, in any vendor's form."""
    if isinstance(value, list):
        return [name for one in value for name in calls_in(one)]
    if not isinstance(value, dict):
        return []
    if value.get("type") in ("tool_use", "function_call"):
        return [value["name"]]
    if (value.get("type"), value.get("execution")) == ("tool_search_call", "client"):
        return ["search_tools"]
    if value.get("failed_generation", "").startswith("{"):
        return [json.loads(value["failed_generation"])["name"]]
    for key in value.keys() & {"function", "functionCall", "toolUse"}:
        return [value[key]["name"]]
    return calls_in([inner for key, inner in value.items() if key != "tools"])


def clients():
    """Each reply with its own vendor's client and, if it is Chat Completions, with `openai/` too."""
    for entry in REPLIES:
        vendor, _, name = entry["model"].partition("/")
        for model in [entry["model"], *([f"openai/{name}"] if vendor in SPEAK_CHAT else [])]:
            label = f"{Path(entry['file']).stem}-{entry['interaction']}-{model.partition('/')[0]}"
            yield pytest.param(entry, model, id=label)


@pytest.mark.parametrize(("entry", "model"), list(clients()))
def test_a_real_reply_is_counted_read_and_sent_back(entry, model):
    answer = answers_in(entry)[entry["interaction"]]
    was_cut = '"finish_reason": "length"' in json.dumps(answer.body)
    got, sent_back = replay(model, answer, limit=entry["usage"][3] if was_cut else None)
    assert counts(got.usage) == entry["usage"]
    is_filtered = any(f'": "{reason}"' in json.dumps(answer.body) for reason in ("refusal", "SAFETY"))
    assert isinstance(got, Refusal) == is_filtered
    if not is_filtered:
        assert [call.name for call in got.message.calls] == calls_in(answer.body) == calls_in(sent_back)
        assert bool(got.fault) != bool(got.message.calls or got.message.content)


@pytest.mark.parametrize(
    ("entry", "model"), [one for one in clients() if one.values[0]["billed"] is not None]
)
def test_the_cost_is_what_openrouter_billed(entry, model):
    answer = answers_in(entry)[entry["interaction"]]
    stated = answer.body["usage"]
    # With the user's own key to the model's maker, the maker sends a bill of its own.
    whole = entry["billed"] + stated["is_byok"] * stated["cost_details"]["upstream_inference_cost"]
    budget, price = Budget(), run_prices((), {entry["model"]: Purchase()})[entry["model"]]
    usage = replay(model, answer)[0].usage
    budget.charge(usage, price)
    assert budget.cost == price.with_caching(usage) == pytest.approx(whole)
    assert whole > 0


@pytest.mark.parametrize("entry", OTHERS, ids=lambda entry: Path(entry["file"]).stem)
def test_a_reply_of_a_vendors_own_code_or_search_is_counted_and_loses_no_call(entry):
    for answer in answers_in(entry):
        body, stated = answer.body, answer.body["usage"]
        is_claude = body.get("type") == "message"
        reply, _ = replay(f"{'anthropic' if is_claude else 'openai-responses'}/{body['model']}", answer)
        apart = sum(stated.get(f"cache_{kind}_input_tokens", 0) for kind in ("read", "creation"))
        assert reply.usage.input_tokens == (stated["input_tokens"] + apart or None)
        assert reply.usage.output_tokens == (stated["output_tokens"] or None)
        assert [call.name for call in reply.message.calls] == calls_in(body)
