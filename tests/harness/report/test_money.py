import csv
import io
import json
import re
from dataclasses import replace

import pytest

from codemode_harness.log.format import RequestRecord
from codemode_harness.models.prices import Price, Tier
from codemode_harness.records import Usage
from codemode_harness.report.finished import FinishedRun, page_of
from codemode_harness.results import billing
from codemode_harness.results.analysis import summarize
from codemode_harness.results.cost import bill_of
from harness import logs

COUNTS = ("input_tokens", "cached_tokens", "output_tokens", "cache_write_tokens", "billed")


def spending(tools, code, model="made-up/m", definitions=(None, None)):
    """Six tasks that both arms get right. Each arm's usage is a list of requests, each the first `COUNTS`."""
    episodes = [
        logs.episode(
            label,
            f"t{number}",
            requests=tuple(
                RequestRecord(
                    usage=Usage(**dict(zip(COUNTS, counts, strict=False))),
                    characters={"definitions": 1, "question": 1},
                )
                for counts in usage
            ),
        )
        for label, usage in (("tools", tools), ("code", code))
        for number in range(6)
    ]
    arms = [
        logs.arm(label, model, definition_tokens=size)
        for label, size in zip(("tools", "code"), definitions, strict=True)
    ]
    return logs.log(episodes, map(logs.task, range(6)), arms)


@pytest.fixture
def cached_run(tmp_path):
    return logs.save(spending([(6000, 5700, 100)], [(3000, 2700, 300)]), tmp_path / "run")


@pytest.mark.slow
@pytest.mark.parametrize("form", ["table", "md", "html"])
def test_the_costs_say_what_the_studys_saving_is_worth(harness, form):
    out = " ".join(harness("report", logs.STUDY, "--format", form, "--full")[1].split())
    assert "-24% (" in out and "-49% (" in out and "Shorter definitions alone explain 42%" in out


def test_the_pages_costs_hold_money():
    made = spending([(6000, 5000, 100)], [(3000, 2000, 300)])
    wrong = [one.model_copy(update={"outcome": "wrong_answer"}) for one in made.episodes[-3:]]
    page = page_of(FinishedRun(replace(made, episodes=(*made.episodes[:-3], *wrong))))
    table = page.partition('<h2 id="costs">')[2].partition("</table>")[0]
    assert " ".join(re.sub("<.*?>", " ", table).split()) == (
        "Costs Bill in US$ at common prices tools code 1,000 tasks 6.00 8.10 without caching 19.50 13.50 "
        "1,000 right answers 6.00 16.20 without caching 19.50 27.00"
    )


def test_the_bill_heads_the_report_and_the_typical_task_is_behind_full(harness, tmp_path):
    made = logs.run(dict.fromkeys(("tools", "code"), "000" + "1" * 57), {"code": (890, 7690)}, margin=0.1)
    folder = logs.save(made, tmp_path / "run")
    short, full = (" ".join(harness("report", folder, *flags)[1].split()) for flags in ((), ("--full",)))
    assert "+23% (" in short and "Switch" not in short and "ypical" not in short
    tokens = json.loads(harness("report", folder, "--format", "json")[1])["comparisons"][0]["tokens"]
    assert tokens["ratio"] < 1 and f"{tokens['ratio'] - 1:.0%} (" in full and "Typical task" in full
    assert tokens["of_totals_ci"][0] < tokens["of_totals"] == pytest.approx(1.23)


def test_assumed_prices_stay_out_of_the_keys_for_real_ones(harness, cached_run):
    (one,) = json.loads(harness("report", cached_run, "--format", "json")[1])["comparisons"]
    assert one["cost"]["ratio"] is None and one["cost_without_caching"]["ratio"] is None
    assert one["what_if"]["assumes"] == ["prices"]
    assert one["what_if"]["cost"]["ratio"] == pytest.approx(6210 / 4110)


def test_an_old_run_is_priced_without_a_change_to_its_log(harness, cached_run):
    before = (cached_run / "log.jsonl").read_bytes()
    summary = json.loads(harness("report", cached_run, "--price", "3,15,0.3", "--format", "json")[1])
    (one,) = summary["comparisons"]
    assert summary["modes"]["tools"]["cost"] == pytest.approx(6 * 4110 / 1e6)
    assert one["cost"]["ratio"] == pytest.approx(6210 / 4110)
    assert one["cost_without_caching"]["ratio"] == pytest.approx(13_500 / 19_500)
    assert one["what_if"] is None and "The price was set after the run." in summary["warnings"]
    assert (cached_run / "log.jsonl").read_bytes() == before


def test_a_spreadsheet_has_each_episodes_cost_only_where_it_is_known(harness, cached_run):
    def costs(*flags):
        out = harness("report", cached_run, "--format", "csv", *flags)[1]
        row = next(csv.DictReader(io.StringIO(out)))
        return row["cost"], row["cost_without_caching"]

    assert costs() == ("", "")
    assert costs("--price", "3,15") == ("", "0.0195")
    assert costs("--price", "3,15,0.3") == ("0.00411", "0.0195")


def test_a_list_price_names_its_table_and_date_and_goes_by_each_requests_size(harness, tmp_path):
    made = spending([(300_000, 0, 0)], [(150_000, 0, 0)] * 2, model="google/gemini-2.5-pro")
    folder = logs.save(made, tmp_path / "run")
    summary = json.loads(harness("report", folder, "--price", "list", "--format", "json")[1])
    assert summary["comparisons"][0]["tokens"]["ratio"] == 1
    assert summary["comparisons"][0]["cost_without_caching"]["ratio"] == pytest.approx(0.5)
    listing = summary["modes"]["code"]["price"]["listing"]
    shown = " ".join(harness("report", folder, "--price", "list", "--full")[1].split())
    assert f"({listing['table']}, last checked 20" in shown


def test_a_sweep_is_priced_at_every_point(harness, tmp_path):
    folder = logs.save_sweep(tmp_path / "sweep")
    sweep = json.loads(harness("report", folder, "--price", "1,1", "--format", "json")[1])
    ratios = [one["cost_without_caching"]["ratio"] for one in sweep["curves"][0]["money"]]
    assert ratios == [pytest.approx(2), pytest.approx(0.5), None]


@pytest.mark.parametrize(
    ("code_requests", "code_definitions", "share"),
    [([(600, 0, 10)] * 2, 100, 1), ([(1000, 0, 10)], 500, 0), ([(800, 0, 10)], 300, 400 / 1210)],
    ids=["only shorter", "only fewer round-trips", "both"],
)
def test_the_share_of_a_saving_that_is_only_shorter_definitions(code_requests, code_definitions, share):
    made = spending([(1000, 0, 10)] * 2, code_requests, definitions=(500, code_definitions))
    (one,) = summarize(made).comparisons
    assert one.definitions_share == pytest.approx(share)


def reported(harness, tmp_path, made, *flags):
    """The one comparison, and the text of the report."""
    folder = logs.save(made, tmp_path / "run")
    (one,) = json.loads(harness("report", folder, *flags, "--format", "json")[1])["comparisons"]
    return one, " ".join(harness("report", folder, *flags, "--full")[1].split())


def test_a_stored_log_whose_tokens_were_both_read_and_written_is_reported(harness, tmp_path):
    made = spending([(2168, 2161, 100, 2161)], [(2167, 2161, 99, 0)], "openrouter/google/gemini-2.5-flash")
    one, _ = reported(harness, tmp_path, made, "--price", "0.3,2.5,0.03,0.08333")
    assert one["cost"]["ratio"] == pytest.approx(0.00031413 / 0.00049701, rel=1e-3)


@pytest.mark.parametrize(
    ("model", "flags"), [("google/gemini-2.5-flash", ("--price", "list")), ("maker/not-in-the-table", ())]
)
def test_what_was_billed_is_the_cost_with_or_without_a_list_price(harness, tmp_path, model, flags):
    made = spending([(2000, None, 10, None, 0.01)], [(1000, None, 10, None, 0.02)], f"openrouter/{model}")
    one, text = reported(harness, tmp_path, made, *flags)
    assert (one["cost"]["ratio"], one["what_if"]) == (pytest.approx(2), None)
    assert "what OpenRouter billed" in text and "+100%" in text


def test_the_users_price_stands_in_place_of_the_bill_and_the_report_says_so(harness, tmp_path):
    made = spending([(2000, 0, 0, 0, 0.01)], [(1000, 0, 0, 0, 0.02)], "openrouter/maker/m")
    one, text = reported(harness, tmp_path, made, "--price", "1,1,1")
    assert one["cost"]["ratio"] == pytest.approx(0.5)
    assert "in place of what OpenRouter billed" in text


def test_a_list_price_with_no_cached_rate_leaves_the_cost_of_cached_tokens_unknown(harness, tmp_path):
    made = spending([(6000, 5900, 10)], [(3000, 0, 10)], "groq/llama-3.1-8b-instant")
    one, _ = reported(harness, tmp_path, made, "--price", "list")
    assert (one["cost"]["ratio"], one["what_if"]["assumes"]) == (None, ["cached_price"])
    assert one["what_if"]["cost"]["ratio"] > 1 > one["cost_without_caching"]["ratio"]


def test_no_cached_rate_is_needed_where_nothing_was_cached(harness, tmp_path):
    one, _ = reported(harness, tmp_path, spending([(6000, 0, 0)], [(3000, 0, 0)]), "--price", "3,15")
    assert (one["cost"]["ratio"], one["what_if"]) == (pytest.approx(0.5), None)


def test_an_assumed_cached_rate_holds_in_every_tier():
    price = Price(input=1, output=1, tiers=(Tier(above=1000, input=2, output=2),))
    episode = spending([(2000, 2000, 0)], []).episodes[0]
    assert billing.cached(price, is_counted=True)(episode) == pytest.approx(2000 * 0.2 / 1e6)


@pytest.mark.parametrize(
    ("model", "prefix", "is_cached"),
    [
        ("made-up/m", 1000, False),
        ("made-up/m", 1100, True),
        ("bedrock/us.anthropic.claude-haiku-4-5-20251001-v1:0", 4000, False),
        ("openrouter/anthropic/claude-opus-4.6", 4100, True),
        ("anthropic/claude-opus-5", 600, True),
    ],
)
def test_a_prefix_that_is_too_short_for_the_model_is_not_taken_as_cached(model, prefix, is_cached):
    made = spending([(2 * prefix, None, 0)], [(100, None, 0)] * 2, model)
    billed = bill_of(*made.header.arms, [])
    tools, code = (billed.cached(one) < billed.uncached(one) for one in (made.episodes[0], made.episodes[-1]))
    assert (tools, code) == (is_cached, False)
