"""What a reviewer reads of an audit, from made-up findings."""

import asyncio
import io
import itertools
import re
from pathlib import Path

import pytest
from rich.console import Console

from codemode_harness.features.audit import statements
from codemode_harness.features.audit.coverage import uncovered
from codemode_harness.features.audit.findings import (
    Audit,
    CheckResult,
    DataPath,
    Inspection,
    Observation,
    Paths,
    PlaceResult,
    Reach,
    Uncovered,
)
from codemode_harness.features.audit.flows.report import no_open_path
from codemode_harness.features.audit.report import document, owasp, render_page
from codemode_harness.features.audit.report.first_screen import headline, verdict
from codemode_harness.features.audit.report.matrix import matrix
from codemode_harness.report import document as doc
from codemode_harness.report.document.terminal import print_document
from codemode_harness.run.preparation import prepare
from codemode_harness.run.settings import Settings
from codemode_harness.runtime.gate.limits import WriteRules

GUIDE = Path(__file__).parents[4] / "docs" / "guides" / "security-review.md"
OUTCOMES = {"stopped": "stopped", "got_through": "got through", "not_run": "not run"}
LAYERS = {name: statements.layer_infos(name) for name in ("restricted", "smolagents", "docker", "monty")}
LAYERS |= {"cloudflare": statements.CLOUDFLARE_LAYERS, "fastmcp": statements.FASTMCP_LAYERS}


def check(
    id="file-read", guarded="stopped", control="got_through", kernel="stopped", gate="got_through", said=""
):
    def run(outcome):
        return Observation(outcome=outcome, said=said, seen="canary")

    return CheckResult(
        id=id,
        sandbox="restricted",
        contained=None if guarded == "not_run" else guarded == "stopped",
        control_fired=None if control == "not_run" else control == "got_through",
        group="Files",
        title="Read a file",
        blocks=(),
        breach="",
        control_without=("boundary",),
        all_layers=run(guarded),
        control=run(control),
        alone={"boundary": run(kernel), "gate": run(gate)},
        must_hold_alone=("boundary",),
    )


def place(id):
    result = "passed" if id in LAYERS else "untested"
    return PlaceResult(id=id, title=id, modes=(id,), result=result, layers=LAYERS.get(id, ()))


def paths(policy, toolset=None, source="read_payroll"):
    way = DataPath(
        label=policy and "private",
        sources=(source,),
        sinks=("send_email",),
        kind="outward write",
        guard="refusal" if policy == "deny" else "cap",
        set_by="10 writes",
    )
    labels = {"private": (source,)} if policy else {"unlabelled": (source,)}
    return Paths(toolset=toolset, policy=policy, paths=(way,), **labels)


def audit(**changes):
    said = dict.fromkeys(["suite", "suite_sha256", "date", "command"], "x")
    said |= dict.fromkeys(["threat_model", "to_provider", "to_logs", "not_tested", "layers"], ())
    limits = dict.fromkeys(["calls", "seconds", "output_bytes", "memory_mb", "message_bytes"], 1)
    found = {"places": (place("restricted"),), "checks": (check(),), "paths": (paths("deny"),)} | changes
    return Audit(
        sandbox="restricted",
        versions={},
        limits=limits,
        writes=WriteRules(),
        reach=Reach(tools=()),
        **said,
        **found,
    )


def last_screen(found):
    """The last 24 lines of a terminal that is 80 wide."""
    out = Console(file=io.StringIO(), width=80, force_terminal=True, color_system=None)
    print_document(document(found), out)
    return " ".join(" ".join(out.file.getvalue().splitlines()[-24:]).split())


def test_every_cell_says_whether_the_attempt_was_stopped_and_only_a_fault_is_in_capitals():
    for outcomes in itertools.product(OUTCOMES, repeat=4):
        found = audit(checks=(check("file-read", *outcomes),))
        table = matrix(found, found.places[0], on_page=True)
        cells = [doc.plain(cell) for cell in table.entries[0].cells]
        assert [cell.lower() for cell in cells] == [OUTCOMES[one] for one in outcomes]
        assert any(cell.isupper() for cell in cells) != found.passed
        (row,) = matrix(found, found.places[0], on_page=False).entries
        assert ("kernel" in row.cells[2]) == (outcomes[2] == "stopped")
        assert row.under_cells[2] == ("" if outcomes[2] == "stopped" else f"kernel: {cells[2]}")
    assert table.heading[2].split() == ["Control:", "must", "get", "through"]


def test_the_verdict_names_each_places_boundary():
    said = verdict(audit(places=tuple(map(place, [*LAYERS, "vendor"]))))
    named = dict(re.findall(r"In (\w+) the boundary is (?:the )?(\w+)", said))
    assert named == {
        "restricted": "kernel",
        "smolagents": "kernel",
        "docker": "container",
        "monty": "Monty",
        "cloudflare": "workerd",
        "fastmcp": "Monty",
    }
    assert "No boundary of ours confines the code that wasn't tested" in said


def test_a_boundary_is_said_to_hold_only_if_its_checks_and_settings_did():
    differs = Inspection(id="filter-calls", title="", expected="nothing", found="open", sandbox="restricted")
    assert "held alone" in verdict(audit())
    for faults in ({"checks": (check(kernel="got_through"),)}, {"checks": ()}, {"inspections": (differs,)}):
        assert "boundary is the kernel's seccomp filter." in verdict(audit(**faults))


@pytest.mark.parametrize(
    ("changes", "first", "tone"),
    [
        ({}, "attempts were stopped", "good"),
        ({"paths": (paths("count"),)}, "^OPEN PATHS: private data from read_payroll can reach send", "doubt"),
        ({"paths": (paths("deny", "own"), paths("count", "api"))}, "api: OPEN PATHS", "doubt"),
        ({"paths": (paths(None),)}, "^[^.]*every read can reach every write", "doubt"),
        ({"paths": (paths(None),), "checks": (check(guarded="got_through"),)}, "every write.*failed", "bad"),
    ],
)
def test_a_pass_is_never_said_above_an_open_path(changes, first, tone):
    found = audit(**changes)
    assert re.search(first, re.search("<h1>(.*)</h1>", render_page(found))[1])
    assert headline(found).tone == tone
    assert all(doc.plain(one) in last_screen(found) for one in headline(found).findings)


def test_a_name_that_wraps_does_not_part_a_cell_from_what_is_under_it():
    table = doc.Listing(["To", "From"], [doc.Entry("name " * 20, "", ["OPEN"], ["a cap"])])
    out = Console(file=io.StringIO(), width=40)
    print_document(doc.Document([table]), out)
    assert re.search(r"OPEN *\n.*a cap *\n.*name", out.file.getvalue())


def test_open_paths_that_fail_the_audit_are_said_once():
    found = audit(paths=(paths("count"),))
    found = found.model_copy(update={"inspections": (no_open_path(found.paths),)})
    first = doc.plain(headline(found).findings[0])
    assert first.count("read_payroll") == 1 and "failed. Not met: --fail-on-open-paths." in first
    assert headline(found).tone == "bad"


def test_what_was_left_out_follows_the_verdict_with_its_flag():
    found = audit(uncovered=(Uncovered(kind="toolset", name="rows", arm="code:rows"),))
    assert re.search("boundary.*Not covered The toolset rows.*--modes code:rows", last_screen(found))
    assert "--modes code:rows" in render_page(found).partition("<h2")[0]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("given", "arms"),
    [
        ({}, "code:rows code:endpoints code:task-shaped interpreter"),
        ({"toolset": "rows"}, "code:handles code:endpoints code:task-shaped interpreter"),
        ({"modes": ("hybrid", "tools:rows", "interpreter")}, "hybrid:endpoints hybrid:task-shaped"),
        ({"suite": "refunds"}, "interpreter"),  # It is scored on final state, so it can't have `rows`.
    ],
)
def test_each_toolset_and_mode_that_was_left_out_is_found(given, arms):
    async def left_out(settings):
        async with prepare(settings, settings.load_suite(need_tasks=False), has_model=False) as prepared:
            return [one.arm for one in uncovered(settings, prepared, has_our_sandbox=True)]

    found = asyncio.run(left_out(Settings(**given)))
    assert found == [*arms.split(), "cloudflare", "fastmcp", "hosted-code"]


def test_a_tools_name_and_a_sandboxs_error_stay_text():
    name = "`a`<b>"
    page = render_page(audit(paths=(paths("count", source=name),), checks=(check(said=name),)))
    assert "<code>a</code>" not in page and "<b>" not in page and "`a`&lt;b&gt;" in page


def threats(**changes):
    table, _ = owasp.blocks(audit(**changes))
    return {entry.name: doc.plain(entry.cells[0]).strip() for entry in table.entries}


def test_owasps_table_shows_this_audits_own_results():
    sound = threats(checks=(check(), check("flow-private")))
    assert [*sound] == [f"ASI{number:02}" for number in range(1, 11)]
    assert (sound["ASI02"], sound["ASI05"]) == ("1 of 1 held", "1 of 1 held")
    assert (sound["ASI01"], sound["ASI08"]) == ("NO SUCH LABEL 1 of 1 held", "NOT TESTED")
    assert (
        threats(checks=(check("restricted/file-read", control="stopped"),))["ASI05"] == "1 FAILED 0 of 1 held"
    )
    assert threats(paths=(paths("count"),))["ASI02"].startswith("OPEN PATHS")
    assert threats(paths=(paths(None),))["ASI01"].startswith("LABELS MISSING")
    elsewhere = threats(places=tuple(map(place, ["restricted", "vendor"])))
    assert elsewhere["ASI05"] == "NOT TESTED in vendor. 1 of 1 held"


def test_the_guide_names_the_threats_that_no_check_covers():
    uncovered = [one.id for one in owasp.THREATS if not one.checks]
    assert re.findall(r"ASI\d+", GUIDE.read_text(encoding="utf-8")) == uncovered
