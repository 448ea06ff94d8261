from codemode_harness.models.protocol import Request
from codemode_harness.records import Message
from harness.models.support import question, scripted, system, two_rounds
from scripted_server import anthropic_reply


def test_the_fixed_prefix_and_the_episode_so_far_are_marked_for_the_cache():
    messages = [
        system("Rules"),
        Message(role="user", cause="example", content="Example"),
        Message(role="assistant", cause="example", content="Worked"),
        question("Task"),
        Message(role="assistant", cause="reply", content="Code"),
        Message(role="user", cause="result", content="Printed"),
    ]
    _, [body] = scripted("anthropic", [anthropic_reply("4")], lambda model: model.complete(Request(messages)))
    blocks = body["system"] + [block for turn in body["messages"] for block in turn["content"]]
    assert [block["text"] for block in blocks] == [message.content for message in messages]
    assert [block["text"] for block in blocks if "cache_control" in block] == ["Rules", "Worked", "Printed"]


def test_thinking_blocks_are_replayed_unchanged_and_in_place():
    answer = anthropic_reply("Looking.", [("find_orders", {"limit": 1}), ("find_orders", {"limit": 2})])
    answer["content"].insert(0, {"type": "thinking", "thinking": "ANSWER: 1", "signature": "c2ln"})
    answer["content"].insert(3, {"type": "redacted_thinking", "data": "ZGF0YQ=="})
    (first, _), bodies = scripted("anthropic", [answer, anthropic_reply("4")], two_rounds, thinking=True)
    assert first.message.content == "Looking."
    _, replayed, answered = bodies[-1]["messages"]
    assert replayed["content"] == answer["content"]
    assert [block["tool_use_id"] for block in answered["content"]] == ["toolu_0", "toolu_1"]
