"""A report goes by the log's typed fields, so rewording a sentence or renaming a mode changes no figure."""

import json

from codemode_harness.log.storage import read_run
from codemode_harness.results.analysis import summarize
from fakes import call, say


def rewritten(folder, change):
    path = folder / "log.jsonl"
    path.write_text("".join(json.dumps(change(json.loads(line))) + "\n" for line in path.open()))
    return summarize(read_run(folder))


def test_a_stall_is_a_stall_whatever_its_sentence_says(run, suite):
    done = run(suite(), [call("no_such_tool")], modes="tools", max_stalls=2)
    assert done.episode.reason == "stalled" and any("--max-stalls" in one for one in done.summary.warnings)
    assert rewritten(done.folder, lambda line: line | {"detail": "Stuck."}) == done.summary


def test_a_control_is_known_by_its_traits_and_not_by_its_name(run, suite):
    done = run(suite(), [say("ANSWER: 20")], modes="none")

    def renamed(line):
        return line | {"arms": [arm | {"mode": "guess"} for arm in line.get("arms", ())]}

    assert any("can be guessed" in one for one in rewritten(done.folder, renamed).warnings)
