"""Runs the commands of the guide from traces to a decision. The model and the reviewer are scripted."""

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
from harness import unkeyed
from scripted_server import ScriptedServer, ollama_reply

ROOT = Path(__file__).parents[1]
GUIDE = (ROOT / "docs/guides/from-traces.md").read_text(encoding="utf-8")


def commands(page):
    blocks = re.findall(r"^```\w*\n(.*?)^```", page, flags=re.DOTALL | re.MULTILINE)
    return [shlex.split(line, comments=True) for block in blocks for line in block.splitlines()]


def scripted_model(body):
    """It looks a ticket up and answers 7, except that the tool list errs on some questions."""
    last, tokens = body["messages"][-1]["content"], (len(json.dumps(body)) // 4, 20)
    asked = [one["content"] for one in body["messages"] if one["role"] == "user"]
    is_code = "run_python" in str(body.get("tools"))
    if asked[0] in (prompts.PREFLIGHT_QUESTION, prompts.CALIBRATION_QUESTION):
        return ollama_reply("OK", tokens=tokens)
    if last != asked[-1]:
        return ollama_reply(f"ANSWER: {8 if len(asked[-1]) % 2 and not is_code else 7}", tokens=tokens)
    if is_code:
        return ollama_reply(
            calls=[("run_python", {"code": "print(get_ticket(ticket_id=318))"})], tokens=tokens
        )
    return ollama_reply(calls=[("get_ticket", {"ticket_id": 318})], tokens=tokens)


@pytest.mark.slow
def test_every_command_of_the_guide_runs_and_ends_in_a_decision_record(harness, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(ROOT / "examples/mcp", tmp_path / "example"))
    # The config's `python` is the one on the PATH.
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    printed = {}
    with ScriptedServer(scripted_model) as server:
        monkeypatch.setenv("OLLAMA_HOST", server.url)
        for program, *words in commands(GUIDE):
            words, saved_as = (words[:-2], words[-1]) if ">" in words else (words, None)
            if "--from" in words:
                sheet = Path(words[-1])
                unkeyed.write(sheet, unkeyed.ruled(sheet.read_text(encoding="utf-8")))
            elif words[0] == "review" and not saved_as:
                rulings = unkeyed.ruled(harness(*words, "--sheet")[1])
                monkeypatch.setattr("sys.stdin", io.StringIO("".join(f"{r['right']}\n" for r in rulings)))
            status, out, errors = harness(*words)
            assert (program, status) == ("harness", 0), errors
            printed.setdefault(words[0], " ".join(out.split()))
            if saved_as:
                Path(saved_as).write_text(out, encoding="utf-8")

    assert list(printed) == ["estimate", "init", "check", "compare", "review", "extend", "report"]
    assert "14 conversations" in printed["estimate"] and "You help the staff" in printed["check"]
    assert "Agreement isn't accuracy" in printed["compare"] and "yet to judge" in printed["compare"]
    assert "code leads tools" in printed["review"]
    summary = json.loads(harness("report", "runs/desk", "--format", "json")[1])
    assert (summary["templates"], summary["sequential"], summary["review"]["pending"]) == (12, True, 0)
    assert [arm["calls"] for arm in summary["modes"].values()] == [{"ok": 12}] * 2
    assert summary["comparisons"][0]["difference"] == summary["review"]["disputed"] / 12 > 0
    assert summary["recommendation"]["headline"] in Path("decision.md").read_text(encoding="utf-8")


def test_the_readmes_second_section_has_the_guides_commands():
    section = (ROOT / "README.md").read_text(encoding="utf-8").split("\n## ")[1]
    short = commands(section)
    assert len(short) >= 5 and [words for words in commands(GUIDE) if words in short] == short
