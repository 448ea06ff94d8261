"""`harness lint` on whole suites."""

import json
import shutil
from pathlib import Path

import pytest
import yaml

from codemode_harness.cli import main
from codemode_harness.features.lint.run import RULES

ROOT = Path(__file__).parents[4]
TOOLS = '''
def get_balance(account_id: str, days: int = 30) -> float:
    """Get the balance. Not for single payments."""

def wipe_ledger(year: int) -> int:
    """Empty a year's ledger. Not for one entry."""

def reset() -> None: ...
'''


@pytest.fixture(autouse=True)
def a_character_is_a_token(monkeypatch):
    monkeypatch.setattr("codemode_harness.features.lint.run.load_token_counter", lambda: len)


@pytest.fixture
def harness(capsys):
    def run(*arguments):
        with pytest.raises(SystemExit) as exited:
            main([str(argument) for argument in arguments])
        return exited.value.code, *capsys.readouterr()

    return run


@pytest.fixture
def lint(harness):
    def run(*arguments):
        status, out, _ = harness("lint", *arguments, "--json")
        result = json.loads(out)
        assert status == (1 if result["findings"] else 0)
        return result

    return run


@pytest.fixture
def suite(tmp_path):
    def write(python=TOOLS, **keys):
        (tmp_path / "tools.py").write_text(python)
        tasks = [{"question": "How much?", "answer": 1}]
        spec = {"tools": {"python": "tools.py"}, "reset": "reset", "tasks": tasks, **keys}
        (tmp_path / "suite.yaml").write_text(yaml.safe_dump({k: v for k, v in spec.items() if v is not None}))
        return tmp_path / "suite.yaml"

    return write


def found(result, key="findings"):
    return [(finding["rule"], finding["tool"]) for finding in result[key]]


@pytest.mark.parametrize(
    "arguments",
    [
        ["shop"],
        ["shop", "--toolset", "endpoints"],
        ["refunds"],
        *(
            pytest.param([ROOT / "examples" / name], marks=pytest.mark.slow)
            for name in ("csv", "python", "mcp")
        ),
    ],
    ids=lambda arguments: Path(arguments[-1]).name,
)
def test_our_own_tools_pass(lint, arguments):
    result = lint(*arguments)
    assert result["findings"] == []
    assert len(result["tokens"]) >= 4


def test_the_task_shaped_tools_pay_for_their_single_call_with_many_filters(lint):
    assert found(lint("--toolset", "task-shaped")) == [("many-optional", "summarize_orders")]


def test_a_finding_names_the_rule_the_tool_and_the_fix(lint, harness, suite):
    (finding,) = lint(suite())["findings"]
    assert finding.keys() == {"rule", "tool", "message"}
    assert "`account_id`" in finding["message"]
    assert "`caller`" in finding["message"]
    status, out, _ = harness("lint", suite())
    assert status == 1
    assert f"get_balance: [identity-argument] {finding['message']}" in out
    assert "1 finding in 2 tools" in out


@pytest.mark.slow
def test_what_the_host_fills_or_calls_is_not_checked(lint, suite):
    result = lint(suite(caller={"account_id": "A1"}))
    assert result["findings"] == []
    assert list(result["tokens"]) == ["get_balance", "wipe_ledger"]


@pytest.mark.slow
def test_a_write_is_checked_unless_an_allowlist_leaves_it_out(lint, suite):
    keys = {"caller": {"account_id": "A1"}, "writes": {"tools": ["wipe_ledger"]}}
    assert found(lint(suite(**keys))) == [("no-dry-run", "wipe_ledger")]
    listed = suite(**keys, allow=["get_balance"])
    result = lint(listed)
    assert (result["findings"], list(result["tokens"])) == ([], ["get_balance"])
    assert any("Not checked" in note and "wipe_ledger" in note for note in result["notes"])
    assert found(lint(listed, "--allow", "wipe_ledger")) == [("no-dry-run", "wipe_ledger")]


@pytest.mark.slow
def test_an_mcp_write_without_a_dry_run_is_found(lint, tmp_path):
    server = shutil.copytree(ROOT / "examples" / "mcp", tmp_path / "mcp") / "server.py"
    server.write_text(server.read_text().replace("dry_run", "quietly"))
    assert found(lint(server.parent)) == [("no-dry-run", "close_ticket")]


@pytest.mark.slow
def test_the_model_chooses_the_server_and_needs_no_key(lint, suite, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    source = suite(caller={"account_id": "A1"})
    assert found(lint(source, "-m", "ollama/any")) == [("dropped-keyword", "get_balance")]
    assert found(lint(source, "-m", "openai/any")) == []


@pytest.mark.parametrize(
    ("ignore", "is_silenced"),
    [
        ("identity-argument", True),
        ("identity-argument:get_balance", True),
        ("identity-argument:wipe_ledger", False),
        ("overlap", False),
    ],
)
@pytest.mark.slow
def test_an_ignored_finding_is_kept_apart(lint, suite, ignore, is_silenced):
    result, only = lint(suite(), "--ignore", ignore), [("identity-argument", "get_balance")]
    assert (found(result), found(result, "ignored")) == (([], only) if is_silenced else (only, []))


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["--ignore", "overlaps"], "Did you mean 'overlap'?"),
        (["--ignore", "overlap:read_row"], "Did you mean 'read_rows'?"),
        (["-m", "olama/m"], "Did you mean 'ollama'?"),
        (["-m", "ollama"], "name is missing"),
        (["--allow", "nothing"], "unknown tool"),
        (["--allow", ""], "nothing to check"),
        (["missing.yaml"], "No suite file"),
    ],
)
def test_bad_input_exits_2(harness, arguments, said):
    status, out, errors = harness("lint", *arguments)
    assert (status, out) == (2, "")
    assert said in errors


def test_tokens_are_those_of_the_text_that_each_mode_sends(lint, harness):
    result = lint("shop")
    modes = json.loads(harness("check", "shop", "--json")[1])["modes"]
    sent = {one["name"]: len(json.dumps(one, separators=(",", ":"))) for one in modes["tools"]["definitions"]}
    assert {name: cost["tool_list"] for name, cost in result["tokens"].items()} == sent
    prompt = modes["code"]["messages"][0]["content"]
    stubs = prompt[prompt.index("class NewTable") : prompt.rindex("    ...") + len("    ...")]
    assert result["total_tokens"] == {"tool_list": sum(sent.values()), "stub": len(stubs)}


@pytest.mark.slow
def test_without_the_tokenizer_tokens_are_unknown_and_rules_still_run(lint, harness, suite, monkeypatch):
    monkeypatch.setattr("codemode_harness.features.lint.run.load_token_counter", lambda: None)
    result = lint(suite())
    assert result["tokenizer"] is None
    assert result["total_tokens"] == result["tokens"]["get_balance"] == {"tool_list": None, "stub": None}
    assert found(result) == [("identity-argument", "get_balance")]
    assert "tokens are unknown" in harness("lint", suite())[1]


@pytest.mark.slow
def test_a_name_stays_text_in_the_terminal(harness, suite):
    _, out, _ = harness("lint", suite(name="[red]books\x1b[2J"))
    assert "[red]books\\x1b[2J" in out


def test_the_manual_lists_every_rule():
    manual = (ROOT / "docs" / "reference" / "lint.md").read_text(encoding="utf-8")
    assert [rule for rule in RULES if f"| `{rule}` |" not in manual] == []


@pytest.mark.slow
def test_what_holds_for_every_tool_is_said_once_and_last(harness, suite):
    plain = "".join(f'def get_{noun}() -> int:\n    """The {noun}."""\n' for noun in ("rain", "wind", "tide"))
    path = suite(plain + 'def get_balance(account_id: str) -> int:\n    """Money."""\n', reset=None)
    findings = [line for line in harness("lint", path)[1].splitlines() if ": [" in line]
    assert [line.partition("]")[0] for line in findings] == [
        "get_balance: [identity-argument",
        "Every tool: [no-when-not",
    ]
