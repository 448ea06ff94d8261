"""An audit as one offline page, and its files."""

import re
from datetime import datetime
from pathlib import Path

from codemode_harness.audit import wording
from codemode_harness.audit.findings import Audit
from codemode_harness.errors import UsageError
from codemode_harness.private_files import FOLDER_MODE, write_private


def render_page(audit: Audit) -> str:
    from codemode_harness.report.html import render

    return render("page.html", package="codemode_harness.audit", audit=audit, wording=wording)


def save(audit: Audit, out: Path | None) -> Audit:
    """Writes audit.html and audit.json, and returns the audit with `page` set."""
    suite = re.sub(r"\W+", "-", audit.suite)[:40].strip("-")
    folder = out or Path("runs", f"{datetime.now():%Y%m%d-%H%M%S}-audit-{suite}-{audit.sandbox}")
    saved = audit.model_copy(update={"page": str(folder / "audit.html")})
    try:
        folder.mkdir(FOLDER_MODE, parents=True, exist_ok=True)
        write_private(folder / "audit.html", render_page(saved))
        write_private(folder / "audit.json", saved.model_dump_json(indent=2) + "\n")
    except OSError as error:
        raise UsageError(f"Can't write to {folder}: {error.strerror}. Give -o another folder.") from None
    return saved
