"""A model that thinks unasked gets room for it."""

import pytest

from harness.models.support import ask, scripted
from scripted_server import REPLY, error, openai_reply


def limit_of(body):
    return body.get("max_tokens") or body["options"]["num_predict"]


def thinker(provider, needs=5000):
    def answer(body):
        is_cut = limit_of(body) < needs
        return REPLY[provider](None if is_cut else "4", tokens=(100, min(limit_of(body), needs)), cut=is_cut)

    return answer


async def twice(model):
    return await ask(model), await ask(model), model.info


@pytest.mark.parametrize(("provider", "limits"), [("openai", [4096, 16384]), ("ollama", [2048, 8192])])
def test_a_reply_spent_on_thinking_is_asked_for_again_with_room(provider, limits):
    (first, second, info), bodies = scripted(provider, thinker(provider), twice)
    assert [*map(limit_of, bodies)] == [*limits, limits[1]]
    assert (first.message.content, first.spare.output_tokens, second.spare) == ("4", limits[0], None)
    assert limits[1] in info.sampling.values()


@pytest.mark.parametrize("options", [{"max_output_tokens": 4096}, {"provider_options": {"max_tokens": 4096}}])
def test_the_users_own_limit_stands(options):
    reply, bodies = scripted("openai", thinker("openai"), ask, **options)
    assert reply.truncated and len(bodies) == 1


def test_a_long_reply_without_thinking_gets_no_more_room():
    (_, _, info), bodies = scripted("openai", [openai_reply("and on", tokens=(9, 4096), cut=True)] * 2, twice)
    assert [*map(limit_of, bodies)] == [4096, 4096] and not info.notes


@pytest.mark.parametrize(
    ("words", "limits"),
    [
        ("The valid range of max_tokens is [1, 8192]", [4096, 16384, 8192, 8192]),
        ("This model's maximum context length is 9000 tokens", [4096, 16384, 8192, 16384, 8192]),
    ],
)
def test_a_server_gets_as_much_room_as_it_takes(words, limits):
    def answer(body):
        return error(400, words) if limit_of(body) > 8192 else thinker("openai")(body)

    (first, second, _), bodies = scripted("openai", answer, twice)
    assert [*map(limit_of, bodies)] == limits
    assert first.message.content == second.message.content == "4"
