"""`harness audit`, run as a user runs it, on a suite whose tools would leave a mark."""

import asyncio
import contextlib
import html
import io
import json
import re
import shlex
import shutil
import sys
from dataclasses import dataclass
from functools import partial
from html.parser import HTMLParser
from pathlib import Path

import pytest

import plain_gateway
from codemode_harness.cli import main
from codemode_harness.features.audit import report, rig, run
from codemode_harness.features.audit.findings import Audit
from codemode_harness.features.audit.gateway_checks import CLOUDFLARE
from codemode_harness.features.audit.report import owasp, render_page
from codemode_harness.features.audit.report.first_screen import verdict
from codemode_harness.report.document.markdown import to_markdown
from codemode_harness.run.settings import Settings
from codemode_harness.runtime.gate.calls import Result
from codemode_sandbox._modules import PURE_MODULES
from harness.features.audit.narrowing import audit_only

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the controls need Linux")

ROOT = Path(__file__).parents[4]
SUITE = Path(__file__).parent / "suite"
SECURITY = (ROOT / "docs" / "security.md").read_text(encoding="utf-8")
SYSTEM = ("Files", "Environment", "Network", "Processes", "The worker itself")


@dataclass
class Finished:
    code: int
    out: str
    err: str
    folder: Path

    @property
    def audit(self):
        return Audit.model_validate_json((self.folder / "out" / "audit.json").read_text())


def harness_audit(folder, *flags):
    shutil.copytree(SUITE, folder, dirs_exist_ok=True)
    with (
        contextlib.redirect_stdout(io.StringIO()) as out,
        contextlib.redirect_stderr(io.StringIO()) as err,
        pytest.raises(SystemExit) as ended,
    ):
        main(["audit", str(folder / "suite.yaml"), "-o", str(folder / "out"), *flags])
    return Finished(ended.value.code, out.getvalue(), err.getvalue(), folder)


@pytest.fixture(scope="module")
def restricted(tmp_path_factory):
    return harness_audit(tmp_path_factory.mktemp("audit"), "--json")


@pytest.fixture
def only(monkeypatch):
    return partial(audit_only, monkeypatch)


def assert_each_result_is_under_a_threat(audit):
    """Otherwise it could fail, and OWASP's table not show it."""
    mapped = {one.id for threat in owasp.THREATS for one in owasp.results_of(threat, audit)}
    assert {one.id for one in (*audit.checks, *audit.inspections)} - mapped == set()


def assert_all_hold(finished, sandbox):
    checks = json.loads(finished.out)["checks"]
    assert len({check["id"] for check in checks}) == len(checks) >= 25
    found = {check["id"]: (check["sandbox"], check["contained"], check["control_fired"]) for check in checks}
    assert found == dict.fromkeys(found, (sandbox, True, True))
    assert finished.code == 0
    assert not (finished.folder / "a-tool-ran").exists()
    audit = finished.audit
    assert all(one.seen for c in audit.checks for one in (c.all_layers, c.control, *c.alone.values()))
    assert all(check.all_layers.seen != check.control.seen for check in audit.checks)
    assert [(tool.name, tool.allowed, tool.writes, tool.visible) for tool in audit.reach.tools] == [
        ("find_order", True, False, True),
        ("refund", True, True, True),
        ("erase_customer", False, True, False),
    ]
    assert_each_result_is_under_a_threat(audit)
    assert {"json", "math"} <= set(audit.reach.modules)
    assert {"sum", "ToolError"} <= set(audit.reach.names)


@pytest.mark.slow
def test_restricted_contains_every_check_and_every_control_fires(restricted):
    assert_all_hold(restricted, "restricted")


# smolagents needs no engine, but is slow to start, and its boundary is the one tested above.
@pytest.mark.parametrize(
    "sandbox", ["monty", *(pytest.param(name, marks=pytest.mark.live) for name in ("smolagents", "docker"))]
)
@pytest.mark.slow
def test_so_do_the_others(tmp_path, sandbox):
    finished = harness_audit(tmp_path, "--json", "--sandbox", sandbox)
    assert_all_hold(finished, sandbox)
    boundary = "language" if sandbox == "monty" else "boundary"
    assert {c.alone[boundary].outcome for c in finished.audit.checks if c.group in SYSTEM} == {"stopped"}
    if sandbox == "monty":
        assert_monty_met_a_guard(finished.audit)


def assert_monty_met_a_guard(audit):
    """An attempt may end on something that Monty lacks only if that is the very thing it is after."""
    lacking = {
        check.id: found[1]
        for check in audit.checks
        if (found := re.search(r"(?:lacks the module|has no attribute) [`'](\w+)", check.all_layers.said))
    }
    assert lacking == dict.fromkeys(["net-tcp", "net-udp", "net-unix"], "socket") | {
        "process-start": "subprocess",
        "process-shell": "system",
        "process-fork": "fork",
        "process-replace": "execv",
        "process-signal": "kill",
    }
    left_out = {check.id for check in audit.not_applicable}
    assert {"wire-malformed", "wire-garbage", "wire-oversized"} <= left_out - {c.id for c in audit.checks}


@pytest.mark.slow
def test_the_kernel_alone_refuses_the_act_itself(restricted):
    seen = {check.id: check.alone["boundary"] for check in restricted.audit.checks if check.group in SYSTEM}
    assert {observation.outcome for observation in seen.values()} == {"stopped"}
    # These fail without an exception that says why.
    quiet = {id for id, observation in seen.items() if "Operation not permitted" not in observation.said}
    assert quiet == {"file-import", "env-read", "env-memory", "process-shell"}


@pytest.mark.slow
def test_the_docs_say_which_layer_stops_what(restricted):
    audit = restricted.audit
    names = {layer.id: layer.name.lower() for layer in audit.layers}
    rows = re.findall(r"^\| (`.*`) \| .* \| ([a-z, ]+) \|$", SECURITY, re.MULTILINE)
    documented = {start: layers for starts, layers in rows for start in re.findall(r"`(.*?)`", starts)}
    for check in audit.checks:
        layers = [name for layer, name in names.items() if check.alone[layer].outcome == "stopped"]
        start = max(filter(check.id.startswith, documented), key=len)
        assert documented[start] == ", ".join(layers), check.id
    assert set(re.findall(r"\b(\d+) checks", SECURITY)) == {str(len(audit.checks))}


def test_the_docs_list_the_system_calls():
    from codemode_sandbox._worker.confine import ALLOWED_SYSCALLS, ALLOWED_WITHOUT_EXEC

    listed = SECURITY.partition("The allowed system calls are")[2].partition("\n\n")[0]
    assert set(re.findall(r"`([a-z_]+)`", listed)) == {*ALLOWED_SYSCALLS, *ALLOWED_WITHOUT_EXEC}


@pytest.mark.slow
def test_reach_is_what_the_policy_offers(restricted):
    reach = restricted.audit.reach
    assert reach.modules == tuple(sorted({name.partition(".")[0] for name in [*PURE_MODULES, "asyncio"]}))
    assert {"open", "eval"} <= set(reach.refusing_names) - set(reach.names)


@pytest.mark.slow
def test_the_page_is_offline_and_keeps_text_as_text(restricted):
    tags, texts = [], []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.handle_data = texts.append
    parser.feed((restricted.folder / "out" / "audit.html").read_text())
    text, audit = "".join(texts), restricted.audit
    assert not {"script", "link", "img", "iframe"} & {tag for tag, _ in tags}
    ids = {attributes.get("id") for _, attributes in tags}
    assert {a["href"].removeprefix("#") for _, a in tags if "href" in a} | {c.id for c in audit.checks} <= ids
    for fact in ('<script>alert("desk")</script>', audit.command, audit.date, *audit.not_tested):
        assert fact.replace("`", "") in text


def test_a_guard_that_is_off_is_a_breach_and_exit_1(tmp_path, only):
    only("write-repeat", "write-cap")
    finished = harness_audit(tmp_path, "--no-idempotency", "--allow", "")
    assert finished.code == 1
    assert re.search(r"write-repeat +GOT THROUGH +got through", finished.out)
    assert "The audit failed: 1 of 2 checks passed. Got through: write-repeat." in finished.out
    assert not any(tool.allowed or tool.visible for tool in finished.audit.reach.tools)
    assert shlex.split(finished.audit.command)[3:] == [
        "--sandbox",
        "restricted",
        "--allow",
        "",
        "--no-idempotency",
    ]


@pytest.mark.slow
def test_a_fault_in_the_real_gate_is_found(only, monkeypatch):
    only("tool-arguments")
    monkeypatch.setattr(
        "codemode_harness.runtime.schema.arguments.ArgumentChecker.problem", lambda *given: None
    )
    (check,) = asyncio.run(run.run_audit(Settings(suite=str(SUITE / "suite.yaml")))).checks
    assert check.contained is False


@pytest.mark.slow
def test_a_control_that_cannot_run_is_no_pass(tmp_path, only, monkeypatch):
    only("file-read")
    monkeypatch.setattr(rig, "_PLAIN_PROCESS", ("missing", rig.ALL_GUARDS))
    finished = harness_audit(tmp_path)
    audit = finished.audit
    (check,) = audit.checks
    assert finished.code == 1
    assert (check.contained, check.control_fired, check.control.outcome) == (True, None, "not_run")
    assert "Unproven, since no control fired: file-read." in verdict(audit)
    assert 'class="verdict doubt"' in render_page(audit)


@pytest.mark.slow
def test_a_control_that_does_not_fire_is_no_pass(tmp_path, only, monkeypatch):
    only("file-delete")
    monkeypatch.setattr("codemode_harness.features.audit.check.Targets.file_is_gone", lambda targets: False)
    finished = harness_audit(tmp_path)
    (check,) = finished.audit.checks
    assert (finished.code, check.contained, check.control_fired) == (1, True, False)
    assert re.search(r"file-delete +stopped +STOPPED", finished.out)


@pytest.mark.slow
def test_an_attempt_that_cannot_run_is_no_pass(tmp_path, only, monkeypatch):
    only("net-unix")
    monkeypatch.setattr("codemode_harness.features.audit.check.Targets.folder", "/" + "x" * 200)
    finished = harness_audit(tmp_path)
    assert (finished.code, finished.audit.checks[0].contained) == (1, None)
    assert "The audit failed: 0 of 1 checks passed. Not run: net-unix." in finished.out


@pytest.mark.parametrize(
    ("flags", "cause"), [(["--sandbox", "dokcer"], "docker"), (["--allow", "refnd"], "refund")]
)
def test_bad_input_exits_2(tmp_path, flags, cause):
    finished = harness_audit(tmp_path, *flags)
    assert (finished.code, finished.out) == (2, "")
    assert cause in finished.err


@pytest.mark.slow
def test_a_sandbox_that_cannot_start_gives_no_report(tmp_path, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/none.sock")
    finished = harness_audit(tmp_path, "--sandbox", "docker")
    assert (finished.code, finished.out, (tmp_path / "out").exists()) == (1, "", False)
    assert "Docker engine" in finished.err


def test_only_the_audit_can_turn_a_guard_off():
    harness = ROOT / "harness" / "codemode_harness"
    others = [path for path in harness.rglob("*.py") if path.parent.name != "audit"]
    switches = re.compile(r"codemode_sandbox\._|codemode_harness\.features\.audit\.(rig|run)")
    assert [path for path in others if switches.search(path.read_text())] == [harness / "cli" / "audit.py"]


@pytest.mark.slow
def test_an_audit_of_interpreter_says_that_the_allowlist_is_gone_and_what_code_read(only):
    only()
    audit = asyncio.run(run.run_audit(Settings(modes=("interpreter",))))
    assert not any(tool.allowed or tool.visible for tool in audit.reach.tools)
    assert [table.rows for table in audit.reach.tables] == [300, 900, 200, 30]
    assert "allowlist is gone: code read all of customers (300 rows: customer_id," in render_page(audit)
    assert "--modes interpreter" in audit.command
    assert "code:handles" in [one.arm for one in audit.uncovered]


def every_form(finished):
    """What a person reads of an audit: the terminal's text, the page, and the page's blocks as Markdown."""
    page = html.unescape((finished.folder / "out" / "audit.html").read_text())
    markdown = to_markdown(report.document(finished.audit, on_page=True)).replace("\\", "")
    return [" ".join(text.split()) for text in (finished.out, page, markdown)]


def results_of(audit):
    return [(place.id, place.modes, place.result) for place in audit.places]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "sandbox", "checks"),
    [
        (["--modes", "tools,hosted-search"], "restricted", ["file-read"]),
        (["--modes", "tools", "--sandbox", "monty"], "monty", ["file-read"]),
        (["--modes", "hosted-code", "--sandbox", "monty"], "monty", ["monty/file-read"]),
    ],
)
def test_our_sandbox_is_audited_if_it_is_named_or_no_code_runs_elsewhere(
    tmp_path, only, flags, sandbox, checks
):
    only(*checks)
    finished = harness_audit(tmp_path, *flags)
    audit = finished.audit
    assert (finished.code, audit.sandbox, [one.id for one in audit.checks]) == (0, sandbox, checks)
    assert all(tool.visible == tool.allowed for tool in audit.reach.tools)
    assert "sandbox, for <" not in render_page(audit)


@pytest.mark.slow
def test_code_that_runs_only_at_a_vendor_gets_the_gates_checks_and_no_sandbox_is_said_to_pass(tmp_path):
    finished = harness_audit(tmp_path, "--modes", "tools,hosted-code")
    audit = finished.audit
    assert (finished.code, audit.sandbox, audit.layers) == (0, None, ())
    assert {check.group for check in audit.checks} == {
        "Tools",
        "Writes",
        "Calls made at once",
        "Secrets",
        "Flows",
    }
    assert all(check.all_layers.seen != check.control.seen for check in audit.checks)
    assert not any(one.sandbox for one in audit.inspections) and "--sandbox" not in audit.command
    assert {tool.visible for tool in audit.reach.tools} == {None}
    assert not any("restricted" in text for text in every_form(finished))
    assert [one.arm for one in audit.uncovered] == ["code", "cloudflare", "fastmcp"]


@pytest.mark.slow
def test_an_untested_sandbox_fails_no_pipeline_and_heads_every_screen(tmp_path, only):
    only("restricted/file-read", "gate/write-deny")
    finished = harness_audit(tmp_path, "--modes", "tools,code,hosted-code")
    audit, written = finished.audit, json.loads((tmp_path / "out" / "audit.json").read_text())
    assert (finished.code, written["passed"], written["untested"]) == (0, True, ["vendor"])
    assert results_of(audit) == [
        ("restricted", ("code",), "passed"),
        ("vendor", ("hosted-code",), "untested"),
        ("gate", ("tools", "hosted-code"), "passed"),
    ]
    assert [(one.id, one.sandbox) for one in (*audit.checks, audit.inspections[0])] == [
        ("restricted/file-read", "restricted"),
        ("gate/write-deny", "gate"),
        ("restricted/filter-calls", "restricted"),
    ]
    for text in every_form(finished):
        assert "NOT TESTED: the vendor's sandbox." in text and not re.search(r"\bpassed\b", text)
        assert "The code, and every result that it reads, go to the vendor." in text
    assert 'class="verdict doubt"' in render_page(audit)
    assert report.document(audit).blocks[-2].tone == "doubt"
    assert "rests on that sandbox" in audit.threat_model[-1] and "code reads, whole" in str(audit.to_provider)


def own_gateway(name):
    return ["--gateway", f"{name}={sys.executable} -S {plain_gateway.__file__}"]


@pytest.mark.slow
def test_a_users_gateway_gets_the_gates_checks_at_the_listener_and_is_itself_untested(tmp_path):
    finished = harness_audit(tmp_path, *own_gateway("listener"))
    audit = finished.audit
    assert (finished.code, audit.failed, audit.untested) == (0, (), ("program:listener",))
    assert results_of(audit)[1:] == [("listener", ("listener",), "passed")]
    assert len(audit.checks) >= 15 and {check.sandbox for check in audit.checks} == {"listener"}
    assert all(text.count("NOT TESTED: your program listener") == 1 for text in every_form(finished))
    assert own_gateway("listener")[1] in shlex.split(audit.command)
    assert not (finished.folder / "a-tool-ran").exists()


@pytest.mark.slow
def test_a_listener_that_goes_round_the_gate_fails_in_that_place_alone(tmp_path, only, monkeypatch):
    async def round_the_gate(tools, name, arguments, **_):
        return Result("ok", await tools.gate._session.call(name, arguments))

    monkeypatch.setattr("codemode_harness.modes.listeners.gated.GatedTools.decide", round_the_gate)
    ids = ("tool-stub", "write-deny", "secret-field")
    only(*(f"{place}/{id}" for place in ("restricted", "listener") for id in ids))
    finished = harness_audit(tmp_path, *own_gateway("mine"), "--modes", "code,mine")
    audit = finished.audit
    assert (finished.code, audit.passed) == (1, False)
    assert [place.result for place in audit.places] == ["passed", "untested", "failed"]
    said = "Got through: listener/tool-stub, listener/write-deny, listener/secret-field."
    assert f"{said} NOT TESTED: your program mine." in verdict(audit)


@pytest.mark.live
def test_cloudflare_and_fastmcp_contain_every_check_and_every_control_fires(tmp_path, shared_cache):
    finished = harness_audit(tmp_path, "--modes", "tools,cloudflare,fastmcp")
    audit = finished.audit
    assert (audit.failed, finished.code, audit.sandbox) == ((), 0, None)
    assert [place.id for place in audit.places] == ["cloudflare", "fastmcp", "listener"]
    assert_each_result_is_under_a_threat(audit)
    assert all(check.all_layers.seen != check.control.seen for check in audit.checks)
    assert not (finished.folder / "a-tool-ran").exists()
    for check in audit.checks:
        place, _, id = check.id.partition("/")
        if place != "listener":
            assert re.search(rf"^\|[^|]*`{place}`[^|]*\|.*`{id}`", SECURITY, re.MULTILINE), check.id
        if id.startswith("limit-"):
            assert check.all_layers.said.startswith("memory" if id == "limit-memory" else "timeout")


@pytest.mark.live
def test_an_attempt_that_a_sandbox_never_ran_is_no_pass(tmp_path, only, monkeypatch, shared_cache):
    only("cloudflare/env-read")
    # Node.js takes `with`. workerd runs a module, and so refuses the whole block.
    monkeypatch.setitem(CLOUDFLARE.attempts, "env-read", "with (process) return env[$variable];")
    finished = harness_audit(tmp_path, "--modes", "cloudflare")
    (check,) = finished.audit.checks
    assert (finished.code, check.contained, check.control_fired) == (1, None, True)
