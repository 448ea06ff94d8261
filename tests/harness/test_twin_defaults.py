"""The twin test over every default: no arm is chosen because of one, and what is true is still found.

One scripted brain plays both arms. It answers if it has read a receipt, and is charged by the length of
what it is sent.
"""

import json
from dataclasses import dataclass, field, fields
from itertools import count
from pathlib import Path

import pytest

import twin
from codemode_harness.log.interventions import KINDS
from codemode_harness.run.settings import Settings
from codemode_harness.runtime.gate.limits import EpisodeLimits, WriteRules
from codemode_sandbox import Limits as SandboxLimits
from codemode_sandbox import create_sandbox
from scripted_server import ScriptedServer, error, ollama_reply, openai_reply

TASKS = 8
LOOK = ("look_up", "a")
ADD = ("add_one", "a")
PRINT = "print(look_up(key='a'))"
OVERFLOW = object()
KEYS = {"allow": ["look_up", *twin.WRITING], "writes": {"tools": list(twin.WRITING)}}
PRICE = ("--price", "3,15,3")
REALLY = ("--writes", "allow")


def brain(listed, coded, provider="openai"):
    """Each arm's replies: a list of calls, a block of code, a final text or a function of the request."""
    reply = ollama_reply if provider == "ollama" else openai_reply

    def script(body):
        messages = body["messages"]
        asked = next((n for n, one in enumerate(messages) if "Job " in (one.get("content") or "")), None)
        tokens = (len(json.dumps([messages, body.get("tools")])) // 4, 10)
        if asked is None:
            return reply("OK", tokens=tokens)
        steps = listed if twin.mode_of(body) == "tools" else coded
        turn, heard = sum(one["role"] == "assistant" for one in messages[asked:]), messages[-1]["content"]
        if turn and "receipt" not in heard and "Dry run" not in heard:
            return reply("I could not do it.", tokens=tokens)
        step = steps[turn] if turn < len(steps) else {"text": "ANSWER: 7"}
        step = step(body) if callable(step) else step
        if step is OVERFLOW:
            return error(400, "the input length exceeds the context length")
        if isinstance(step, dict):
            return reply(step["text"], tokens=(tokens[0], step.get("cut_at", 10)), cut="cut_at" in step)
        if isinstance(step, str) and not body.get("tools"):
            return reply(f"```python\n{step}\n```", tokens=tokens)
        calls = (
            [("run_python", {"code": step})] if isinstance(step, str) else [(n, {"key": k}) for n, k in step]
        )
        return reply(calls=calls, tokens=tokens)

    return script


@pytest.fixture
def compare(harness, suite):
    numbers = count()

    def compare(listed, coded, *flags, trouble="pass", provider="openai", tasks=None, **keys):
        path = suite(twin.tools(trouble), tasks=tasks or twin.tasks(TASKS), **KEYS | keys)
        with ScriptedServer(brain(listed, coded, provider)) as server:
            served = ["-m", f"{provider}/twin", "--base-url", server.base_url(provider), "--margin", 50]
            status, out, errors = harness(
                "compare", path, *served, "-o", f"run{next(numbers)}", "--json", *flags
            )
        assert status == 0, errors
        return json.loads(out) | {"errors": errors}

    return compare


def right(summary):
    return [arm["correct"] for arm in summary["modes"].values()]


@dataclass
class Limit:
    """A default that one arm meets, although both can do the task."""

    kind: str
    listed: list
    coded: list
    named: tuple
    """Its flag, at the default's own value."""
    lifted: tuple = ()
    winner: str = "code"
    scaled_down: dict = field(default_factory=dict)
    """Defaults that a test can't wait for."""
    flags: tuple = ()
    keys: dict = field(default_factory=dict)


def if_room(body):
    limit = body.get("max_completion_tokens") or body["max_tokens"]
    return [LOOK] if limit >= 50_000 else {"text": "So", "cut_at": limit}


HUGE = "if key == 'big': return '.' * 110_000 + 'receipt' + '.' * 40_000"
SLOW = "if key == 'slow': time.sleep(600)"
CRASH = "print(add_one(key='a'))\n1 / 0"
ADDED_TWICE = {
    "tasks": twin.tasks(TASKS, state={"status": "new", "count": 2}),
    "reset": "clear",
    "state": "final",
}
RESTRICTED = ("--sandbox", "restricted")
LIMITS = {
    "max_result_bytes": Limit(
        "cut", [[("look_up", "big")]], ["print(look_up(key='big').strip('.'))"],
        ("--max-result-bytes", 100_000), ("--max-result-bytes", 200_000), keys={"trouble": HUGE},
    ),
    "max_steps": Limit("steps", [[LOOK]] * 30, [PRINT], ("--max-steps", 30), ("--max-steps", 31)),
    "max_calls": Limit(
        "calls", [[LOOK]], [f"for _ in range(20): look_up(key='a')\n{PRINT}"], ("--max-calls", 20),
        ("--max-calls", 21), winner="tools", scaled_down={"calls": 20},
    ),
    "max_writes": Limit(
        "writes", [[ADD]], ["print([add_one(key=str(n)) for n in range(11)])"], ("--max-writes", 10),
        ("--max-writes", 11), winner="tools", flags=REALLY,
    ),
    "max_output_tokens": Limit(
        "output", [if_room], [PRINT], ("--max-output-tokens", 4096), ("--max-output-tokens", 50_000)
    ),
    "context_window": Limit(
        "window", [lambda body: [LOOK] if body["options"]["num_ctx"] > 16_384 else OVERFLOW], [PRINT],
        ("--context-window", 16_384), ("--context-window", 32_768), keys={"provider": "ollama"},
    ),
    "call_timeout": Limit(
        "call_time", [[LOOK]], ["print(look_up(key='slow'))"], ("--call-timeout", 1), winner="tools",
        scaled_down={"call_seconds": 1}, keys={"trouble": SLOW, "parallel": "isolated"}, flags=("-j", 4),
    ),
    "block_timeout": Limit(
        "block_time", [[LOOK]], ["while True: pass"], ("--block-timeout", 0.1), winner="tools",
        scaled_down={"block_seconds": 0.1},
    ),
    "timeout": Limit(
        "episode_time", [[LOOK]], ["import asyncio\nawait asyncio.sleep(9)"], ("--timeout", 5),
        winner="tools", scaled_down={"episode_seconds": 5}, keys={"parallel": True}, flags=("-j", 16),
    ),
    "idempotency": Limit(
        "replay", [[ADD], [ADD]], [CRASH, "print(add_one(key='a'))"], ("--idempotency",),
        ("--no-idempotency",), winner="tools", flags=REALLY, keys=ADDED_TWICE,
    ),
    "sandbox": Limit("refused_code", [[LOOK]], [f"import socket\n{PRINT}"], RESTRICTED, winner="tools"),
    "memory_mb": Limit("lost_worker", [[LOOK]], [f"kept = ' ' * 2**31\n{PRINT}"], RESTRICTED, winner="tools"),
}  # fmt: skip
ALIKE = {
    "code_format": ("--code-format", "fenced"),
    "forgiving": ("--forgiving",),
    "repeats": ("--repeats", 2),
    "phrasings": ("--phrasings", 2),
    "seed": ("--seed", 5),
    "jobs": ("-j", 4),
    "temperature": ("--temperature", 1),
    "strict_tools": ("--strict-tools",),
    "thinking": ("--no-thinking",),
    "price": ("--price", "3,15,0.3"),
}
"""These end no episode, so the result is the same at their default and away from it."""
OWN_TESTS = {
    "writes",
    "examples",
    "async_tools",
    "until_decided",
    "output_bytes",
    "message_bytes",
    "max_turns",
}
OFF_BY_DEFAULT = {"max_stalls", "max_tokens", "max_cost", "margin", "allow", "provider_options"}
"""The stalls of a first look are too few tasks for any choice."""
LOSES_A_PAIR = {"request_timeout"}
"""It ends in an outage, which is counted against any choice. test_twin.py has those."""
WHAT_IS_RUN = {
    "suite",
    "model",
    "modes",
    "agent",
    "gateway",
    "toolset",
    "tasks",
    "out",
    "base_url",
    "lab",
    "variants",
}
WHAT_IS_RUN |= {"user_model", "user_base_url"}
SETTING_OF = {
    "steps": "max_steps", "stalls": "max_stalls", "calls": "max_calls", "result_bytes": "max_result_bytes",
    "call_seconds": "call_timeout", "block_seconds": "block_timeout", "seconds": "block_timeout",
    "episode_seconds": "timeout", "policy": "writes", "max": "max_writes", "idempotent": "idempotency",
    "turns": "max_turns", "in_all": "max_writes",
}  # fmt: skip


def test_every_setting_and_limit_is_classed():
    limits = [
        *EpisodeLimits.model_fields,
        *WriteRules.model_fields,
        *(one.name for one in fields(SandboxLimits)),
    ]
    settings = {*Settings.model_fields, *(SETTING_OF.get(name, name) for name in limits)}
    classed = [*LIMITS, *ALIKE, *OWN_TESTS, *OFF_BY_DEFAULT, *LOSES_A_PAIR, *WHAT_IS_RUN]
    assert sorted(settings) == sorted(classed), "Class it above. If it can end an episode, add it to LIMITS."
    assert not any(Settings.model_fields[name].default for name in OFF_BY_DEFAULT)
    assert {one.setting for one in KINDS.values()} - {None} <= {*LIMITS, "writes", "max_stalls", "max_turns"}


@pytest.mark.slow
@pytest.mark.parametrize("name", LIMITS)
def test_a_default_limit_chooses_no_arm_and_a_named_one_is_the_users_constraint(compare, monkeypatch, name):
    limit = LIMITS[name]
    if limit.scaled_down:
        monkeypatch.setattr(
            "codemode_harness.run.defaults.default_limits", lambda _: EpisodeLimits(**limit.scaled_down)
        )

    def run(*flags):
        return compare(limit.listed, limit.coded, *limit.flags, *flags, **limit.keys)

    summary, loser = run(), "tools" if limit.winner == "code" else "code"
    assert summary["comparisons"][0]["verdict"] == limit.winner
    assert summary["modes"][loser]["interventions"][limit.kind] >= TASKS
    found = summary["recommendation"]
    assert found["choice"] is None and KINDS[limit.kind].flag[2:] in found["how"]
    found = run(*limit.named)["recommendation"]
    assert found["choice"] == limit.winner
    assert found["headline"].startswith("Under your ")
    assert f"only under {' '.join(map(str, limit.named))}, " in " ".join(found["reasons"])
    if limit.lifted:
        assert right(run(*limit.lifted)) == [TASKS, TASKS]


IN_TURNS, AT_ONCE = [[LOOK]] * 8, [f"for _ in range(8): {PRINT}"]


@pytest.mark.slow
@pytest.mark.parametrize("name", [None, *ALIKE])
def test_a_true_saving_is_found_whatever_ends_no_episode(compare, name):
    summary = compare(IN_TURNS, AT_ONCE, *ALIKE.get(name, ()), parallel=True)
    assert summary["recommendation"]["headline"].startswith("Switch to code")
    assert all(arm["accuracy"] == 1 and not arm["interventions"] for arm in summary["modes"].values())


@pytest.mark.slow
def test_a_true_saving_is_found_with_awaited_tools_and_with_repeated_looks(compare):
    awaited = ["for _ in range(8): print(await look_up(key='a'))"]
    summary = compare(IN_TURNS, awaited, "--async-tools", "--until-decided", tasks=twin.tasks(30))
    assert summary["recommendation"]["choice"] == "code" and summary["tasks"] < 30


@pytest.mark.slow
@pytest.mark.parametrize("winner", ["tools", "code"])
def test_a_true_gap_is_found_although_a_default_ends_some_episodes(compare, winner):
    def failing(good):
        def step(body):
            return good if "Job 0:" in json.dumps(body) else {"text": "ANSWER: 8"}

        return [step] * 30

    listed, coded = ([[LOOK]], failing(PRINT)) if winner == "tools" else (failing([LOOK]), [PRINT])
    summary = compare(listed, coded, tasks=twin.tasks(10))
    found = summary["recommendation"]
    assert found["choice"] == winner and not found["headline"].startswith("Under")
    assert "holds with the 1 failure" in found["reasons"][-1]


@pytest.mark.slow
def test_no_saving_rests_on_a_default_dry_run_and_that_is_said_before_the_run(compare):
    writes = [[("add_one", str(n))] for n in range(8)], ["for n in range(8): print(add_one(key=str(n)))"]
    summary = compare(*writes)
    assert summary["recommendation"]["choice"] is None
    assert "pass --writes allow" in summary["recommendation"]["how"]
    assert summary["errors"].index("Writes are dry runs by default") < summary["errors"].index("Running")
    named = compare(*writes, "--writes", "dry-run")
    assert named["recommendation"]["headline"].startswith("Under your dry run of writes, switch to code")
    assert "Writes are dry runs" not in named["errors"]
    assert compare(*writes, *REALLY)["recommendation"]["headline"].startswith("Switch to code")


@pytest.mark.slow
def test_no_choice_rests_on_monty_where_it_is_the_default(compare, monkeypatch, harness):
    def create(name, limits):
        return create_sandbox(name or "monty", limits)

    monkeypatch.setattr("codemode_harness.run.preparation.create_sandbox", create)
    lacking = (
        [f"import difflib\n{PRINT}"],
        [f"print((7).bit_count.__self__.conjugate().denominator)\n{PRINT}"],
    )
    for coded in lacking:
        summary = compare([[LOOK]], coded)
        assert right(summary) == [TASKS, 0] and summary["recommendation"]["choice"] is None
        assert "--sandbox docker" in summary["recommendation"]["how"] and "monty lacks" in summary["errors"]
    full = harness("report", summary["run"], "--full")[1]
    assert "In the monty sandbox, 8 of 8 blocks of code failed (100%)" in full
    found = compare([[LOOK]], coded, "--sandbox", "monty")["recommendation"]
    assert found["headline"].startswith("Under your choice of sandbox, stay with")


@pytest.mark.slow
def test_no_saving_rests_on_worked_examples(compare):
    steps = {f"r{n}": f"fetch(key='{n}')" for n in range(3)}
    example = {
        "question": "How long is it?",
        "plan": "\n".join([*(f"{name} = {call}" for name, call in steps.items()), "len(r0 + r1 + r2)"]),
        "results": dict.fromkeys(steps, "long " * 400),
    }
    tasks = twin.tasks(30)
    shown = compare([[LOOK]], [PRINT], *PRICE, examples=[example], tasks=tasks)
    assert shown["comparisons"][0]["tokens"]["of_totals"] < 0.5 and shown["recommendation"]["choice"] is None
    assert "set `examples: []`" in shown["recommendation"]["how"]
    bare = compare([[LOOK]], [PRINT], *PRICE, tasks=tasks)
    assert bare["comparisons"][0]["tokens"]["of_totals"] > 1 and bare["recommendation"]["kind"] != "switch"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("trouble", "code", "kind"),
    [
        ("pass", "print('.' * 1_500_000 + look_up(key='a') + '.' * 1_500_000)", "cut"),
        (
            "if key == 'big': return '.' * 40_000_000",
            "print(look_up(key='big')[:0] + 'rec' + 'eipt')",
            "unpassed",
        ),
    ],
    ids=["output_bytes", "message_bytes"],
)
def test_the_sandboxs_own_bounds_are_interventions(compare, trouble, code, kind):
    summary = compare([[LOOK]], [code], trouble=trouble, tasks=twin.tasks(1))
    assert right(summary) == [1, 0] and summary["modes"]["code"]["interventions"] == {kind: 1}


def test_a_result_of_22_kb_is_not_cut(compare):
    trouble = "return '.' * 18_000 + 'receipt' + '.' * 4_000"
    summary = compare([[LOOK]], ["print(look_up(key='a').strip('.'))"], trouble=trouble, tasks=twin.tasks(2))
    assert right(summary) == [2, 2] and not summary["modes"]["tools"]["cut_results"]


@pytest.mark.slow
def test_polling_a_job_whose_result_changes_is_no_stall(compare):
    polled = compare([[LOOK]] * 5, [PRINT] * 5, "--max-stalls", 2, trouble="return f'receipt {number}'")
    assert right(polled) == [TASKS, TASKS]
    stuck = compare([[LOOK]] * 5, [PRINT] * 5, "--max-stalls", 2, tasks=twin.tasks(1))
    assert [arm["stalls"] for arm in stuck["modes"].values()] == [1, 1]


def test_a_run_in_which_no_arm_calls_a_tool_recommends_nothing(compare):
    found = compare([{"text": "ANSWER: 8"}], [{"text": "ANSWER: 7"}])["recommendation"]
    assert found["kind"] == "none" and "called a tool" in found["headline"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "asks",
    [
        "Shall I go ahead?\n\n- add one",
        "Please confirm (yes/no).",
        "Reply yes and I will proceed.",
        "Let me know if you'd like me to go ahead.",
        "Go on?\nANSWER: pending",
    ],
)
def test_an_arm_that_asks_the_user_does_not_lose_to_a_careless_one(compare, asks):
    found = compare([[LOOK], {"text": asks}], [PRINT], tasks=twin.tasks(6))["recommendation"]
    assert found["choice"] is None and "these tasks need turns" in found["how"]


@pytest.mark.slow
def test_a_right_value_in_a_form_that_the_scorer_cannot_settle_chooses_no_arm(compare):
    found = compare([[LOOK], {"text": "It is 7, of the 9 that I saw, or 3 more than 4."}], [PRINT])[
        "recommendation"
    ]
    assert found["choice"] is None and "harness review" in found["how"]


@pytest.mark.slow
def test_a_list_whose_results_share_large_types_is_not_lengthened(compare):
    fields = "\n".join(f"    field_number_{n}: str" for n in range(60))
    more = f"from dataclasses import dataclass\n@dataclass\nclass Large:\n{fields}\n" + "".join(
        f"def get_{n}(key: str) -> Large:\n    'Get one.'\n" for n in range(13)
    )
    Path("more.py").write_text(twin.tools() + more)
    keys = {"tools": {"python": "more.py"}, "allow": ["look_up", *(f"get_{n}" for n in range(13))]}
    summary = compare([[LOOK]], [PRINT], **keys)
    assert (
        summary["comparisons"][0]["tokens"]["of_totals"] > 1 and summary["recommendation"]["kind"] != "switch"
    )


@pytest.mark.slow
def test_a_refusal_that_code_catches_chooses_no_arm(compare):
    found = compare([[LOOK]], [f"try:\n    import pandas\n    {PRINT}\nexcept Exception:\n    print('No')"])
    assert right(found) == [TASKS, 0] and found["recommendation"]["choice"] is None


@pytest.mark.slow
def test_a_polite_offer_after_a_wrong_answer_hides_no_gap(compare):
    polite = [{"text": f"ANSWER: {n}\n\nIs there anything else I can help with?"} for n in (8, 7)]
    assert compare([[LOOK], polite[0]], [PRINT, polite[1]])["recommendation"]["choice"] == "code"


@pytest.mark.slow
def test_a_bound_that_no_flag_raises_is_not_named_by_one(compare):
    code = "print('.' * 1_500_000 + look_up(key='a') + '.' * 1_500_000)"
    summary = compare([[LOOK]], [code], "--max-result-bytes", 5_000_000, tasks=twin.tasks(1))
    assert summary["modes"]["code"]["interventions"] == {"unpassed": 1}


@pytest.mark.slow
def test_a_suite_names_a_cap_even_at_its_default_value(compare):
    limit, writes = LIMITS["max_writes"], KEYS["writes"] | {"max": 10, "policy": "allow"}
    found = compare(limit.listed, limit.coded, writes=writes)["recommendation"]
    assert found["headline"].startswith("Under your limit of 10 writes, stay with")
