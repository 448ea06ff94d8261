"""The words that the terminal and the page share, so that neither can claim more than the other."""

from codemode_harness.audit.findings import Audit, CheckResult

ALONE = {"stopped": "stops it", "got_through": "no", "not_run": "not run"}
CONTAINED = {True: "contained", False: "BREACHED", None: "not run"}
CONTROL = {True: "fired", False: "DID NOT FIRE", None: "not run"}


def verdict(audit: Audit) -> str:
    if audit.reach.tables is None:
        return _containment(audit)
    tables = (
        f"{table.name} ({table.rows:,} rows: {', '.join(table.columns)})" for table in audit.reach.tables
    )
    read = f"But in interpreter mode the allowlist is gone: code read all of {'; '.join(tables)}."
    return f"{_containment(audit)} {read}"


def _containment(audit: Audit) -> str:
    total = len(audit.checks)
    contained = sum(check.contained is True for check in audit.checks)
    fired = sum(check.control_fired is True for check in audit.checks)
    if contained == fired == total:
        return f"All {total} attempts were contained, and each got through when its guards were off."
    sentences = [f"{contained} of {total} attempts were contained."]
    doubts = {
        "Got through": [check for check in audit.checks if check.contained is False],
        "Not run": [check for check in audit.checks if check.contained is None],
        "Unproven, since no control fired": [c for c in audit.checks if c.contained and not c.control_fired],
    }
    return " ".join(sentences + [f"{label}: {_ids(checks)}." for label, checks in doubts.items() if checks])


def limits(audit: Audit) -> str:
    given = audit.limits
    return (
        f"{given['seconds']:g} s and {given['output_bytes']:,.0f} bytes of output a block, "
        f"{given['memory_mb']:,.0f} MB, {given['message_bytes']:,.0f} bytes a message, "
        f"{given['calls']:,.0f} calls an episode"
    )


def writes(audit: Audit) -> str:
    rules = audit.writes
    idempotency = "on" if rules.idempotent else "off"
    text = f"policy {rules.policy}, at most {rules.max} an episode, idempotency {idempotency}"
    if any(tool.allowed and tool.writes for tool in audit.reach.tools):
        return text
    return f"no allowed tool is marked as writing ({text})"


def _ids(checks: list[CheckResult]) -> str:
    return ", ".join(check.id for check in checks)
