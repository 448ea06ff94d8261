"""A failure is the model's, a passing one, or a reason to stop, and never shows a key."""

import pytest

from codemode_harness.errors import DeadEnd, RunError
from codemode_harness.models.failures import Response, Server
from codemode_harness.models.protocol import Outage, RateLimited, Refusal
from codemode_harness.records import Usage
from harness.models.support import PROVIDERS, ask, ask_then_describe, scripted, using
from scripted_server import HANG_UP, NEVER_ANSWER, REPLY, Http, ScriptedServer, error

every_provider = pytest.mark.parametrize("provider", PROVIDERS)
SERVER = Server("the server", if_down="Start it.", if_unauthorized="Set the key.", if_not_found="Pull it.")
QUOTA = "You exceeded your current quota, please check your plan and billing details."
KEY = "sk-0123456789abcdefghij"


@pytest.mark.parametrize(
    ("status", "text", "fault"),
    [
        (
            500,
            '{"error": "error parsing tool call: raw=\'{\', err=unexpected end of JSON input"}',
            "bad_reply",
        ),
        (500, '{"error": "invalid character \'}\' after object key"}', "bad_reply"),
        (500, '{"error": "XML syntax error on line 3: unexpected EOF"}', "bad_reply"),
        (500, '{"error": {"message": "Failed to parse tool call arguments as JSON"}}', "bad_reply"),
        (400, '{"error": {"message": "Failed to call a function.", "code": "tool_use_failed"}}', "bad_reply"),
        (400, '{"error": "the input length exceeds the context length"}', "context_overflow"),
        (400, '{"error": {"message": "Too long.", "code": "context_length_exceeded"}}', "context_overflow"),
        (400, '{"message": "This model\'s maximum context length is 4096 tokens."}', "context_overflow"),
        (400, '{"error": {"message": "prompt is too long: 210000 tokens > 200000"}}', "context_overflow"),
        (200, '{"error": {"message": "prompt is too long", "code": 400}}', "context_overflow"),
        (400, '{"error": "Reached context length of 4096 tokens with model (arch: m)"}', "context_overflow"),
        (
            200,
            '{"error": "Trying to keep the first 9 tokens when context the overflows"}',
            "context_overflow",
        ),
        (400, '{"error": "Cannot truncate prompt with n_keep (9000) >= n_ctx (4096)"}', "context_overflow"),
        (400, '{"message": "Too many input tokens. Max input tokens: 8192"}', "context_overflow"),
        (400, '{"message": "Input tokens exceed the configured limit of 272000"}', "context_overflow"),
        (400, '{"message": "prompt token count of 9000 exceeds the limit of 8192"}', "context_overflow"),
        (422, '{"error": "`inputs` tokens + `max_new_tokens` must be <= 4096."}', "context_overflow"),
        (413, "<html>Request Entity Too Large</html>", "context_overflow"),
    ],
)
def test_the_models_own_failures(status, text, fault):
    reply = SERVER.judge(Response(status, text))
    assert (reply.fault, reply.usage) == (fault, Usage())


@pytest.mark.parametrize(
    ("status", "text", "kind", "said"),
    [
        (500, '{"error": "llama runner process has terminated"}', Outage, "has terminated"),
        (502, "<html>\nBad Gateway\n</html>", Outage, "Bad Gateway"),
        (529, '{"error": {"message": "Overloaded"}}', Outage, "Overloaded"),
        (429, '{"error": {"message": "Rate limit reached"}}', RateLimited, "Rate limit"),
        (200, "<html>Sign in to the network</html>", Outage, "Sign in"),
        (200, '{"error": {"message": "upstream", "code": 502}}', Outage, "HTTP 502"),
        (429, '{"error": {"message": "No.", "code": "insufficient_quota"}}', RunError, "Add credit"),
        (400, '{"error": {"message": "Your credit balance is too low"}}', RunError, "Add credit"),
        (413, '{"error": {"message": "Over the limit on tokens per minute"}}', Refusal, "per minute"),
        (401, '{"error": {"message": "Incorrect key"}}', RunError, "Set the key."),
        (404, '{"error": "model not found"}', RunError, "Pull it."),
        (400, '{"error": "m does not support tools"}', DeadEnd, "support tool calls"),
        (500, '{"error": "model requires more system memory (9 GiB)"}', RunError, "can't run this model"),
        (400, '{"error": "json: cannot unmarshal bool into Go struct"}', Refusal, "cannot unmarshal"),
        (400, '{"error": {"message": "Filtered.", "code": "content_filter"}}', Refusal, "Filtered"),
        (403, "<html>Blocked by the firewall</html>", Refusal, "Set the key."),
        (400, '[{"error": {"message": "API key not valid"}}]', Refusal, "server: API key not valid\nSet"),
        (500, '{"error": {"message": "Jinja Exception: roles must alternate"}}', Refusal, "alternate"),
        (
            429,
            '{"error": "Request too large on tokens per min: Limit 9, Requested 10"}',
            Refusal,
            "too large",
        ),
        (429, f'{{"error": "{QUOTA}"}}', RunError, "Add credit"),
        (429, f'{{"error": "{QUOTA} Please retry in 1.0s."}}', RateLimited, "current quota"),
        (429, f'{{"error": {{"message": "{QUOTA}", "status": "RESOURCE_EXHAUSTED"}}}}', RateLimited, "quota"),
        (429, '{"error": {"quotaId": "RequestsPerDay", "retryDelay": "9s"}}', RunError, "won't lift"),
        (429, '{"error": "Please try again in 2h3m."}', RunError, "won't lift"),
        (503, '{"error": "Too many requests"}', RateLimited, "Too many"),
    ],
)
def test_failures_that_are_not_the_models(status, text, kind, said):
    with pytest.raises(kind, match=said) as failure:
        SERVER.judge(Response(status, text))
    assert type(failure.value) is kind
    assert str(failure.value).count("\n") <= 1


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"retry-after-ms": "250", "retry-after": "1"}, 0.25),
        ({"retry-after": "Wed, 21 Oct 2015 07:28:00 GMT"}, 0),
        ({"retry-after": "soon"}, None),
    ],
)
def test_retry_after(headers, seconds):
    assert SERVER.error(Response(429, "", headers)).retry_after == seconds


@pytest.mark.parametrize(
    ("words", "seconds"),
    [
        ('[{"error": {"details": [{"retryDelay": "7s"}]}}]', 7),
        ("Please retry in 45.5s.", 45.5),
        ("Please try again in 1m2.5s. Need more?", 62.5),
        ("Please try again in 250ms.", 0.25),
        ("Please retry after 20 seconds.", 20),
        ("Try again in a moment.", None),
    ],
)
def test_a_delay_is_read_from_the_servers_words(words, seconds):
    assert SERVER.error(Response(429, words)).retry_after == seconds


@every_provider
def test_an_outage_is_raised_after_one_request(provider):
    with ScriptedServer(lambda _: error(429, "Slow down", {"retry-after": "7"})) as server:
        with pytest.raises(Outage, match="Slow down") as outage:
            using(f"{provider}/m", ask, base_url=server.base_url(provider))
        assert (outage.value.retry_after, len(server.requests)) == (7, 1)


@every_provider
@pytest.mark.parametrize("answer", [HANG_UP, {"id": 1}, Http(200, "<html>", {"content-type": "text/html"})])
def test_an_answer_that_is_no_reply_is_an_outage(provider, answer):
    with pytest.raises(Outage):
        scripted(provider, [answer], ask)


@pytest.mark.slow
@pytest.mark.parametrize("provider", ["openai", "ollama"])
def test_a_server_that_never_answers_is_an_outage(provider):
    with pytest.raises(Outage, match=r"within 0\.5 s"):
        scripted(provider, [NEVER_ANSWER], ask, request_seconds=0.5)


@pytest.mark.parametrize(
    ("provider", "kind", "fix"),
    [
        ("ollama", RunError, "`ollama serve`"),
        ("openai", Outage, "--base-url"),
        ("anthropic", Outage, "--base-url"),
    ],
)
def test_a_server_that_is_down_names_the_fix(provider, kind, fix):
    with ScriptedServer() as server:
        url = server.base_url(provider)
    with pytest.raises(kind, match=fix):
        using(f"{provider}/m", ask, base_url=url)


@every_provider
def test_a_key_is_sent_and_never_shown(provider, monkeypatch):
    monkeypatch.setenv(f"{provider.upper()}_API_KEY", f"{KEY}\n")
    script = [REPLY[provider](f"I got {KEY}"), error(401, f"{'.' * 290}{KEY} is wrong")]
    with ScriptedServer(script) as server:
        reply = using(f"{provider}/m", ask, base_url=server.base_url(provider))
        with pytest.raises(RunError, match="API_KEY") as refusal:
            using(f"{provider}/m", ask, base_url=server.base_url(provider))
    assert {KEY, f"Bearer {KEY}"} & set(server.requests[0].headers.values())
    assert KEY[:6] not in f"{reply} {refusal.value}"


@every_provider
def test_a_key_in_the_url_is_sent_and_never_shown(provider):
    script = [REPLY[provider]("4"), error(403, "neither hunter2 nor opensesame")]
    with ScriptedServer(script) as server:
        url = server.base_url(provider).replace("://", "://me:hunter2@") + "?code=opensesame"
        info = using(f"{provider}/m", ask_then_describe, base_url=url)
        with pytest.raises(RunError) as refusal:
            using(f"{provider}/m", ask, base_url=url)
    assert server.requests[0].path.endswith("?code=opensesame")
    assert server.requests[0].headers["authorization"] == "Basic bWU6aHVudGVyMg=="
    assert not [word for word in ("hunter2", "opensesame") if word in f"{info} {refusal.value}"]
