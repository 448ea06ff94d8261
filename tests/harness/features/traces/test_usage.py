"""Usage is read by rule, each token at its own rate, and what isn't understood is named."""

from datetime import UTC, datetime

import pytest
from genai_prices.data import providers
from pydantic.alias_generators import to_snake

from codemode_harness.features.traces.conversation import Tokens
from codemode_harness.features.traces.usage import langfuse_tokens, span_tokens, vendor_tokens
from codemode_harness.models.prices import HOUR_WRITE
from trace_files import anthropic_exchanges, chat, estimated, exchanges, flattened, gaps, span

CACHED = Tokens(1000, 50, cached=300)


@pytest.mark.parametrize(
    ("read", "usage", "expected"),
    [
        (
            vendor_tokens,
            {"prompt_tokens": 1000, "completion_tokens": 50, "prompt_tokens_details": {"cached_tokens": 300}},
            CACHED,
        ),
        (
            vendor_tokens,
            {"input_tokens": 1000, "output_tokens": 50, "input_tokens_details": {"cached_tokens": 300}},
            CACHED,
        ),
        (vendor_tokens, {"input_tokens": 700, "output_tokens": 50, "cache_read_input_tokens": 300}, CACHED),
        (
            vendor_tokens,
            {"prompt_tokens": 1000, "completion_tokens": 50, "cache_read_input_tokens": 300},
            CACHED,
        ),
        (
            vendor_tokens,
            {"inputTokens": 700, "outputTokens": 50, "cacheReadInputTokens": 300, "totalTokens": 1050},
            CACHED,
        ),
        (
            vendor_tokens,
            {"input_tokens": 700, "output_tokens": 50, "cache_creation_input_tokens": 300},
            Tokens(1000, 50, cache_write=300),
        ),
        (
            vendor_tokens,
            {
                "promptTokenCount": 1000,
                "candidatesTokenCount": 20,
                "thoughtsTokenCount": 30,
                "totalTokenCount": 1050,
            },
            Tokens(1000, 50, reasoning=30),
        ),
        (langfuse_tokens, {"input": 700, "input_cached_tokens": 300, "output": 50, "total": 1050}, CACHED),
        (langfuse_tokens, {"input": 1000, "input_cache_read": 300, "output": 50, "total": 1050}, CACHED),
        (
            langfuse_tokens,
            {"input": 1000, "output": 20, "output_reasoning_tokens": 30},
            Tokens(1000, 50, reasoning=30),
        ),
        (
            span_tokens,
            flattened(
                "gen_ai.usage",
                {"input_tokens": "1000", "output_tokens": "50", "cache_read.input_tokens": "300"},
            ),
            CACHED,
        ),
        (
            span_tokens,
            flattened(
                "gen_ai.usage",
                {
                    "input_tokens": 700,
                    "output_tokens": 50,
                    "cache_read_input_tokens": 300,
                    "total_tokens": 1050,
                },
            ),
            CACHED,
        ),
    ],
)
def test_cached_and_reasoning_tokens_count_once_however_they_are_spelled(read, usage, expected):
    assert read(usage) == expected


@pytest.mark.parametrize("count", [None, 0, -1, True, "many", float("nan"), 10**15, [5]])
def test_an_impossible_count_is_no_usage(count):
    assert vendor_tokens({"prompt_tokens": count, "completion_tokens": 5}) is None


def of_spans(usage):
    return span_tokens(flattened("gen_ai.usage", usage))


WRITTEN = Tokens(1000, 50, cached=300, cache_write=200)
FOR_AN_HOUR = WRITTEN._replace(hour_write=150)
APART = {"input": 500, "output": 50, "input_cache_read": 300}
TIMED = {"input_cache_creation_5m": 50, "input_cache_creation_1h": 150}
ANTHROPIC = {
    "input_tokens": 500,
    "output_tokens": 50,
    "cache_read_input_tokens": 300,
    "cache_creation_input_tokens": 200,
    "cache_creation": {"ephemeral_5m_input_tokens": 50, "ephemeral_1h_input_tokens": 150},
    "service_tier": "standard",
    "server_tool_use": {"web_search_requests": 0},
}
BEDROCK = {
    "inputTokens": 500,
    "outputTokens": 50,
    "totalTokens": 1050,
    "cacheReadInputTokens": 300,
    "cacheWriteInputTokens": 200,
    "cacheDetails": [{"ttl": "1h", "inputTokens": 150}, {"ttl": "5m", "inputTokens": 50}],
}
RESPONSES = {
    "input_tokens": 1000,
    "output_tokens": 50,
    "input_tokens_details": {"cached_tokens": 300, "cache_write_tokens": 200},
}
GEMINI = {
    "promptTokenCount": 900,
    "toolUsePromptTokenCount": 100,
    "cachedContentTokenCount": 300,
    "candidatesTokenCount": 20,
    "thoughtsTokenCount": 30,
    "promptTokensDetails": [{"modality": "TEXT", "tokenCount": 900}],
}
DEEPSEEK = {"prompt_cache_hit_tokens": 300, "prompt_cache_miss_tokens": 700}
WHOLE = {"input_tokens": 1000, "output_tokens": 50}
CHAT_USAGE = {"prompt_tokens": 1000, "completion_tokens": 50}


@pytest.mark.parametrize(
    ("read", "usage", "expected"),
    [
        (of_spans, WHOLE | {"cache_read_tokens": 300, "cache_write_tokens": 200}, WRITTEN),
        (of_spans, WHOLE | {"details": {"cacheHitTokens": 300, "cacheCreatedTokens": 200}}, WRITTEN),
        (of_spans, WHOLE | CHAT_USAGE | {"cached_input_tokens": 300, "cache_read_tokens": 300}, CACHED),
        (of_spans, WHOLE | {"inputTokenDetails": {"noCacheTokens": 700, "cacheReadTokens": 300}}, CACHED),
        (langfuse_tokens, APART | {"input_cache_write_tokens": 200, "total": 1050}, WRITTEN),
        (langfuse_tokens, APART | {"input_cache_creation_5m": 200, "total": 1050}, WRITTEN),
        (langfuse_tokens, APART | TIMED, FOR_AN_HOUR),
        (langfuse_tokens, APART | TIMED | {"input_cache_creation": 0, "total": 1050}, FOR_AN_HOUR),
        (langfuse_tokens, APART | TIMED | {"input_cache_creation": 200}, FOR_AN_HOUR),
        (langfuse_tokens, {"input": 900, "input_image": 100, "output": 50}, Tokens(1000, 50)),
        (langfuse_tokens, {"id": "g", "promptTokens": 9, "completionTokens": 5, "version": 2}, Tokens(9, 5)),
        (langfuse_tokens, {"input": 9, "output": 5, "unit": "TOKENS", "inputCost": 2}, Tokens(9, 5)),
        (vendor_tokens, ANTHROPIC, FOR_AN_HOUR),
        (vendor_tokens, BEDROCK, FOR_AN_HOUR),
        (vendor_tokens, RESPONSES, WRITTEN),
        (vendor_tokens, GEMINI, CACHED._replace(reasoning=30)),
        (vendor_tokens, WHOLE | {"input_token_details": {"cache_read": 300, "cache_creation": 200}}, WRITTEN),
        (
            vendor_tokens,
            CHAT_USAGE | {"prompt_cache_hit_tokens": 300, "prompt_cache_miss_tokens": 700},
            CACHED,
        ),
        (vendor_tokens, CHAT_USAGE | {"cost": 2.5, "queue_time": 3, "is_byok": True}, Tokens(1000, 50)),
        (vendor_tokens, CHAT_USAGE | {"num_cached_tokens": 300}, CACHED),
        (vendor_tokens, WHOLE | {"iterations": [{"type": "message"} | WHOLE]}, Tokens(1000, 50)),
        (vendor_tokens, {"promptTokenCount": 14, "totalTokenCount": 14}, Tokens(14, 0)),
        (
            vendor_tokens,
            {"promptTokenCount": 15, "thoughtsTokenCount": 2, "totalTokenCount": 17},
            Tokens(15, 2, reasoning=2),
        ),
        (
            vendor_tokens,
            {to_snake(key): count for key, count in GEMINI.items()},
            CACHED._replace(reasoning=30),
        ),
        (
            vendor_tokens,
            CHAT_USAGE | {"prompt_tokens_details": {"cached_tokens": 990, "cache_write_tokens": 990}},
            Tokens(1000, 50, cached=990, cache_write=990),
        ),
        (of_spans, WHOLE | {"details": {"thoughts_tokens": 500}}, Tokens(1000, 550, reasoning=500)),
        (langfuse_tokens, {"input": 9, "output": 5, "request_count": 1}, Tokens(9, 5)),
    ],
)
def test_each_token_goes_to_its_own_count(read, usage, expected):
    assert read(usage) == expected


@pytest.mark.parametrize(
    ("seller", "flavor", "usage"),
    [
        ("anthropic", "default", ANTHROPIC),
        ("aws", "default", BEDROCK),
        ("openai", "responses", RESPONSES),
        ("google", "default", GEMINI),
    ],
)
def test_a_vendors_usage_is_read_as_the_library_reads_it(seller, flavor, usage):
    [provider] = [one for one in providers if one.id == seller]
    _, theirs = provider.extract_usage({"usage": usage, "usageMetadata": usage}, api_flavor=flavor)
    names = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")
    assert vendor_tokens(usage)[:4] == tuple(theirs.reported_value(name) for name in names)


def test_a_spans_cached_tokens_are_billed_as_such():
    usage = {"input_tokens": 92_010, "cache_read_tokens": 90_000, "cache_write_tokens": 2000}
    attributes = flattened("gen_ai.usage", usage | {"output_tokens": 100})
    found = estimated([span("s", attributes | {"gen_ai.request.model": "claude-sonnet-4-5"})])
    assert found.cost == pytest.approx(0.036, abs=0.0005)


@pytest.mark.parametrize("prices", [(), ("3,15,0.3,3.75",)])
def test_a_write_for_an_hour_has_its_own_rate(prices):
    found = estimated(anthropic_exchanges(chat(results=()), [ANTHROPIC]), *prices)
    assert found.cost * 1e6 == pytest.approx(500 * 3 + 300 * 0.3 + 50 * 3.75 + 150 * 6 + 50 * 15)


def test_every_listed_rate_for_an_hour_is_the_same_multiple_of_input():
    listed = [model.get_prices(datetime.now(UTC)) for seller in providers for model in seller.models]
    rates = [(one.cache_write_1h_mtok, one.input_mtok) for one in listed if one.cache_write_1h_mtok]
    multiples = [getattr(hour, "base", hour) / getattr(plain, "base", plain) for hour, plain in rates]
    assert sum(round(one, 2) == HOUR_WRITE for one in multiples) > 0.9 * len(multiples) > 0


@pytest.mark.parametrize(
    ("more", "key"),
    [
        ({"prompt_tokens_details": {"audio_tokens": 40}}, "prompt_tokens_details.audio_tokens"),
        ({"server_tool_use": {"web_search_requests": 2}}, "server_tool_use.web_search_requests"),
        ({"completion_tokens_details": {"image_tokens": 40}}, "completion_tokens_details.image_tokens"),
        ({"cache_evicted_tokens": 7}, "cache_evicted_tokens"),
    ],
)
def test_a_key_that_is_not_understood_is_named(more, key):
    found = estimated(exchanges(chat(results=()), [CHAT_USAGE | more]))
    assert (found.tokens, gaps(found)) == (1050, {"unread_usage": 1})
    assert key in found.gaps[0].message


def test_input_that_is_not_understood_is_never_output():
    assert of_spans(WHOLE | {"input_novel": 200, "total_tokens": 1250})[:2] == (1200, 50)
    assert langfuse_tokens({"input": 1000, "output": 50, "input_novel": 200, "total": 1250})[:2] == (1200, 50)
