"""Runs the commands of the guide from traces to a decision. The models and the reviewer are scripted."""

import io
import json
import os
import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest

from codemode_harness import prompts
from codemode_harness.log.storage import read_run
from harness import unkeyed
from scripted_server import ScriptedServer, ollama_reply

ROOT = Path(__file__).parents[1]
GUIDE = (ROOT / "docs/guides/from-traces.md").read_text(encoding="utf-8")
EXAMPLE = ROOT / "examples/mcp"
WRONG = "I can't say."


def commands(page):
    blocks = re.findall(r"^```\w*\n(.*?)^```", page, flags=re.DOTALL | re.MULTILINE)
    return [shlex.split(line, comments=True) for block in blocks for line in block.splitlines()]


def recorded_turns(line):
    """Each answered turn of a conversation in the example's traces, with the replies to it."""
    turns = {}
    for message in json.loads(line)["messages"]:
        if message["role"] == "user":
            replies = turns[message["content"]] = []
        elif message["role"] == "assistant":
            replies.append(message)
    return {said: replies for said, replies in turns.items() if replies}


CONVERSATIONS = list(map(recorded_turns, (EXAMPLE / "traces.jsonl").read_text(encoding="utf-8").splitlines()))


def recorded(first_turn):
    return next(turns for turns in CONVERSATIONS if next(iter(turns)) in first_turn)


def calls_of(replies):
    functions = (call["function"] for reply in replies for call in reply.get("tool_calls", ()))
    return [(one["name"], json.loads(one["arguments"])) for one in functions]


def agent(body):
    """It does as the traces' agent did, with code in one block a turn. The tool list errs in some replies."""
    asked = [at for at, one in enumerate(body["messages"]) if one["role"] == "user"]
    turns = recorded(body["messages"][asked[0]]["content"])
    replies = list(turns.values())[len(asked) - 1]
    step = sum(one["role"] == "assistant" for one in body["messages"][asked[-1] :])
    if "run_python" not in str(body["tools"]):
        errs = len(next(iter(turns))) % 2
        return replies[step]["content"] and (WRONG if errs else replies[step]["content"]), calls_of(
            [replies[step]]
        )
    if step or not calls_of(replies):
        return replies[-1]["content"], []
    code = "\n".join(f"print({name}(**{arguments!r}))" for name, arguments in calls_of(replies))
    return None, [("run_python", {"code": code})]


def user(body):
    said = [one["content"] for one in body["messages"] if one["role"] == "assistant"]
    [end] = set(re.findall(r"\[END-\w+\]", body["messages"][0]["content"]))
    return [*recorded(said[0]), end][len(said)], []


def judge(body):
    asked = body["messages"][-1]["content"]
    case, _ = json.JSONDecoder().raw_decode(asked)
    right = [side for side in "AB" if WRONG not in str(case[side]) and "one more rule" not in asked]
    verdict = "BOTH" if len(right) == 2 else "".join(right) or "NEITHER"
    return f"{re.findall(r'VERDICT [0-9a-f]+:', asked)[-1]} {verdict}", []


def is_right(_, answer):
    return WRONG not in answer


def scripted_model(body):
    """Plays the agent, the user and the judge. It counts a token for four characters, as the traces do."""
    texts = [one["content"] for one in body["messages"]]
    if prompts.PREFLIGHT_QUESTION in texts or prompts.CALIBRATION_QUESTION in texts:
        text, calls = "OK", []
    else:
        text, calls = (agent if body.get("tools") else user if prompts.USER_BEGINS in texts else judge)(body)
    return ollama_reply(text, calls, tokens=(len(json.dumps(body)) // 4, 20))


@pytest.mark.slow
def test_every_command_of_the_guide_runs_and_ends_in_a_decision_record(harness, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(EXAMPLE, tmp_path / "example"))
    # The config's `python` is the one on the PATH.
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    printed = {}
    with ScriptedServer(scripted_model) as server:
        monkeypatch.setenv("OLLAMA_HOST", server.url)
        for program, *words in commands(GUIDE):
            words, saved_as = (words[:-2], words[-1]) if ">" in words else (words, None)
            if "--from" in words:
                sheet = Path(words[-1])
                unkeyed.write(sheet, unkeyed.ruled(sheet.read_text(encoding="utf-8"), is_right))
            elif words[0] == "review" and not saved_as:
                rulings = unkeyed.ruled(harness(*words, "--sheet")[1], is_right)
                monkeypatch.setattr("sys.stdin", io.StringIO("".join(f"{r['right']}\n" for r in rulings)))
            status, out, errors = harness(*words)
            assert (program, status) == ("harness", 0), errors
            printed.setdefault(words[0], " ".join(out.split()))
            if saved_as:
                Path(saved_as).write_text(out, encoding="utf-8")

    assert list(printed) == ["estimate", "init", "check", "compare", "review", "extend", "report"]
    assert "18 conversations" in printed["estimate"] and "You help the staff" in printed["check"]
    assert "from 18 conversations, with 100% of the traces'" in printed["init"]
    assert "18 recorded conversations" in printed["compare"]
    assert "against the tool list +" in printed["review"]
    summary = json.loads(harness("report", "runs/desk", "--format", "json")[1])
    assert (summary["templates"], summary["sequential"], summary["review"]["pending"]) == (12, True, 0)
    fidelity = summary["fidelity"]
    assert fidelity["requests"]["ratio"] == fidelity["calls"]["ratio"] == 1
    assert fidelity["tokens_a_request"]["ratio"] == pytest.approx(1, abs=0.2)
    run = read_run(Path("runs/desk"))
    writers = {one.arm for one in run.episodes for call in one.calls if call.tool == "email_customer"}
    assert writers == {"tools", "code"} and run.model_review.replies
    assert [list(arm["calls"]) for arm in summary["modes"].values()] == [["ok"]] * 2
    assert summary["comparisons"][0]["difference"] > 0
    record = Path("decision.md").read_text(encoding="utf-8")
    assert summary["recommendation"]["headline"] in record and "played the user" in record
    assert "The tool list is near production" in record


def test_the_readmes_second_section_has_the_guides_commands():
    section = (ROOT / "README.md").read_text(encoding="utf-8").split("\n## ")[1]
    short = commands(section)
    assert len(short) >= 5 and [words for words in commands(GUIDE) if words in short] == short
