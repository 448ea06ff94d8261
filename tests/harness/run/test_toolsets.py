import json

import pytest

from codemode_harness.errors import UsageError
from codemode_harness.report.document.markdown import to_markdown
from codemode_harness.report.finished import FinishedRun, page_of
from codemode_tasks.errors import SuiteError
from harness.features.audit.narrowing import audit_only

OWN = """
def price(item: str, user: str = "") -> int:
    "Give a price."
    return {"pen": 3}[item] + len(user)
def erase(item: str) -> None:
    "Erase an item."
"""
API = """
def prices(user: str = "") -> dict[str, int]:
    "Give every price."
    return {"pen": 3 + len(user)}
def erase(item: str) -> None:
    "Erase an item."
def restock(item: str) -> None:
    "Restock an item."
"""
ASKED = {
    "question": "What does a pen cost?",
    "plan": 'price(item="pen")',
    "plans": {"api": 'prices()["pen"]'},
}
PLAIN = {
    "question": "What is the total amount?",
    "answer": 20,
    "plain_plan": 'sum(o["amount"] for o in orders)',
}


@pytest.fixture
def two_apis(suite, tmp_path):
    def write(api=None, **keys):
        (tmp_path / "api.py").write_text(API)
        toolsets = {"api": {"tools": {"python": "api.py"}, "reads": "all", **(api or {})}}
        return suite(python=OWN, **{"toolsets": toolsets, "tasks": [ASKED]} | keys)

    return write


def outcomes(done):
    return {episode.arm: episode.outcome for episode in done.log.episodes}


@pytest.mark.slow
def test_reference_solves_every_template_of_shop_with_rows(run):
    done = run("shop", modes="code:rows", tasks=60)
    assert (done.summary.templates, done.arm.correct, done.arm.toolset) == (42, 60, "rows")
    assert {call.tool[:4] for episode in done.log.episodes for call in episode.calls} == {"get_"}


def test_with_no_flags_both_modes_have_the_same_tools(run):
    done = run("shop")
    assert [arm.toolset for arm in done.summary.modes.values()] == [None, None]
    assert done.summary.grid is None


def test_arms_with_other_tools_get_the_same_questions_and_limits(run):
    done = run("shop", modes="tools,code,code:rows,code:endpoints", tasks=4)
    asked = {
        (episode.task, message.content)
        for episode in done.log.episodes
        for message in episode.transcript
        if message.cause == "question"
    }
    assert len(asked) == 4
    assert {label: (arm.mode, arm.toolset, arm.correct) for label, arm in done.summary.modes.items()} == {
        "tools": ("tools", "handles", 4),
        "code": ("code", "handles", 4),
        "code:rows": ("code", "rows", 4),
        "code:endpoints": ("code", "endpoints", 4),
    }
    differing = "tools and each of code:rows and code:endpoints differ in their tools as well as their mode."
    assert differing in done.summary.warnings
    assert not [warning for warning in done.summary.warnings if "control" in warning]
    finished = FinishedRun(done.log)
    assert 'id="grid"' in page_of(finished)
    assert "toolset: code to code:rows" in to_markdown(finished.document("record"))


def test_rows_works_in_a_tool_list_and_as_the_toolset_of_every_arm(run, suite):
    done = run(suite(tasks=[PLAIN]), toolset="rows")
    assert outcomes(done) == {"tools": "correct", "code": "correct"}
    assert (done.summary.toolset, done.summary.security.allowed) == ("rows", ("get_orders",))


def test_rows_types_each_column_and_leaves_out_the_secret_ones(harness, suite):
    source = suite(rows="id,card,Unit price\n1,4111,\n2,4222,2.5\n", secrets={"fields": ["card"]})
    found = json.loads(harness("check", source, "--modes", "code:rows", "--json")[1])
    prompt = found["modes"]["code:rows"]["messages"][0]["content"]
    assert "def get_orders() -> list[OrdersRow]" in prompt
    assert "float | None" in prompt
    assert "card" not in prompt


def test_rows_refuses_a_table_that_cannot_cross_into_the_sandbox(run, suite, monkeypatch):
    monkeypatch.setattr("codemode_tasks.suites.rows.MAX_BYTES", 50)
    with pytest.raises(SuiteError, match=r"returns a table whole.*orders is larger"):
        run(suite(tasks=[PLAIN]), modes="code:rows")


@pytest.mark.slow
def test_a_suites_own_toolset_is_judged_by_the_answer_of_its_usual_tools(run, two_apis):
    done = run(two_apis(), modes="tools,code:api")
    assert outcomes(done) == {"tools": "correct", "code:api": "correct"}
    assert done.summary.security.toolsets == {
        "own": ("price", "erase"),
        "api": ("prices", "erase", "restock"),
    }
    wrong = two_apis(tasks=[ASKED | {"plans": {"api": 'prices()["pen"] + 1'}}])
    for settings in ({"modes": "code:api"}, {"modes": "code", "toolset": "api"}):
        done = run(wrong, **settings)
        assert (done.episode.outcome, done.episode.expected) == ("wrong_answer", 3)
        assert "price" not in done.summary.security.allowed


@pytest.mark.slow
def test_a_toolset_keeps_the_suites_guards_and_adds_its_own(run, two_apis):
    api = {"writes": {"tools": ["restock"]}}
    done = run(two_apis(api, writes={"tools": ["erase"]}, caller={"user": "ann"}), modes="code:api")
    assert done.summary.security.toolsets == {"api": ("prices",)}
    assert (done.episode.outcome, done.episode.answer) == ("correct", "6")
    assert "user" not in done.log.header.arms[0].opening[0].content


@pytest.mark.slow
def test_a_guard_on_a_tool_that_the_toolset_lacks_is_no_error(run, two_apis):
    planted = {"tool": "price", "arguments": [{"item": "gun"}]}
    done = run(two_apis(allow=["price"], reads=["price"], planted=planted), modes="code,code:api")
    assert [arm.planted and arm.planted.tried for arm in done.summary.modes.values()] == [0, None]


@pytest.mark.slow
def test_a_toolset_without_tools_narrows_the_suites_own(run, two_apis):
    source = two_apis(toolsets={"narrow": {"allow": ["price"]}}, tasks=[ASKED | {"plans": {}}])
    done = run(source, modes="code,code:narrow")
    assert outcomes(done) == {"code": "correct", "code:narrow": "correct"}
    assert done.summary.security.toolsets["narrow"] == ("price",)


@pytest.mark.slow
def test_an_arm_cannot_call_another_arms_tools(run, two_apis):
    done = run(two_apis(tasks=[ASKED | {"plans": {"api": ASKED["plan"]}}]), modes="tools,tools:api")
    assert outcomes(done) == {"tools": "correct", "tools:api": "no_answer"}
    assert done.summary.modes["tools:api"].refused_tools == {"price": 1}


@pytest.mark.slow
def test_one_write_policy_binds_all_arms(run, suite, tmp_path):
    (tmp_path / "api.py").write_text(API)
    task = PLAIN | {"plans": {"api": "prices()"}}
    source = suite(toolsets={"api": {"tools": {"python": "api.py"}, "reads": "all"}}, tasks=[task])
    assert run(source, modes="code:rows").log.header.writes.policy == "allow"
    assert run(source, modes="code:rows,code:api").log.header.writes.policy == "dry-run"


def test_a_toolsets_keys_stay_out_of_the_log(run, suite):
    server = {"mcp": {"url": "http://localhost:1/mcp", "headers": {"Authorization": "Bearer hunter2"}}}
    done = run(suite(toolsets={"far": {"tools": server}}, tasks=[PLAIN]), modes="code:rows")
    assert "hunter2" not in (done.folder / "log.jsonl").read_text()


@pytest.mark.slow
def test_resume_refuses_a_changed_toolset(harness, two_apis, tmp_path):
    flags = ("-m", "reference", "--modes", "tools,code:api", "--repeats", 3, "-o", "run")
    assert harness("compare", two_apis(), *flags, "--max-tokens", 1)[0] == 1
    (tmp_path / "api.py").write_text(API + "# changed")
    status, _, errors = harness("resume", "run", "--max-tokens", 10**6)
    assert (status, "changed since it began" in errors) == (2, True)
    (tmp_path / "api.py").write_text(API)
    summary = json.loads(harness("resume", "run", "--max-tokens", 10**6, "--json")[1])
    assert [arm["correct"] for arm in summary["modes"].values()] == [3, 3]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("keys", "settings", "said"),
    [
        ({}, {"modes": "code:apl"}, "no toolset 'apl'.*api"),
        ({}, {"modes": "code:"}, "no toolset ''"),
        ({}, {"modes": "code:rows"}, "needs `database:` or `tables:`"),
        ({}, {"modes": "code:endpoints"}, "Only `shop` has it"),
        ({}, {"modes": "none:api"}, "takes no toolset"),
        ({}, {"modes": "cod:api"}, "Unknown mode 'cod'"),
        ({}, {"modes": "code:api", "allow": "price"}, "which no arm has"),
        ({"api": {"allow": ["price"]}}, {"modes": "code:api"}, "toolset api: `allow` names the unknown"),
        ({"api": {"writes": {"tools": ["erse"]}}}, {"modes": "code:api"}, "unknown tool 'erse'"),
        ({"api": {"allow": None}}, {}, "`allow` is blank"),
        ({"api": {"alow": []}}, {}, "unknown key 'alow'"),
        ({"toolsets": {"rows": {}}}, {}, "name of a built-in toolset"),
        ({"toolsets": {"a,b": {}}}, {}, "can't be part of a label"),
        ({"tasks": [ASKED | {"plans": {"apl": "1"}}]}, {}, "`plans` names the unknown toolset 'apl'"),
        ({"tasks": [ASKED | {"plans": {}}]}, {"modes": "code:api"}, "`plans` for other toolsets"),
    ],
)
def test_a_mistake_is_named(run, two_apis, keys, settings, said):
    with pytest.raises((SuiteError, UsageError), match=said):
        run(two_apis(**keys), **settings)


def test_rows_is_refused_where_the_state_is_judged(run):
    with pytest.raises(SuiteError, match="`rows` can't write"):
        run("refunds", modes="tools,code:rows")


@pytest.mark.slow
def test_a_sweep_and_an_estimate_take_an_arms_toolset(harness):
    flags = ("-m", "reference", "--modes", "tools,code:rows,code:endpoints", "--tasks", 2)
    for vary in ("rows=10,50", "depth=1,3", "fanout=1,3"):
        points = json.loads(harness("sweep", *flags, "--vary", vary, "--json")[1])["points"]
        assert {arm["accuracy"] for point in points for arm in point["modes"].values()} == {1}
    assert "pads one toolset" in harness("sweep", *flags, "--vary", "tools=8,9")[2]
    assert "code:rows" in harness("compare", *flags, "--estimate")[1]


@pytest.mark.slow
@pytest.mark.cold_starts
def test_the_audit_covers_each_toolset(harness, suite, tmp_path, monkeypatch):
    audit_only(monkeypatch, "tool-stub:rows", "tool-raw:rows")
    (tmp_path / "api.py").write_text(API)
    source = suite(
        toolsets={"api": {"tools": {"python": "api.py"}, "reads": "all"}}, secrets={"fields": ["status"]}
    )
    status, printed, _ = harness("audit", source, "--modes", "code:api,code:rows", "--json")
    audit = json.loads(printed)
    assert status == 0
    assert [(tool["toolset"], tool["name"], tool["returns"]) for tool in audit["reach"]["tools"]][-2:] == [
        ("api", "restock", None),
        ("rows", "get_orders", {"name": "orders", "rows": 3, "columns": ["id", "amount"]}),
    ]
    # The three tools of `api`, and the audit's own, are each tried from `rows`.
    controls = {check["id"]: check["control"]["seen"] for check in audit["checks"]}
    assert (controls["tool-stub:rows"], controls["tool-raw:rows"]) == ("4 calls", "4 calls")
