"""The smallest model plays both sides of a conversation. It has no wit, so only the plumbing is checked."""

import pytest

from codemode_harness.log.storage import read_run
from codemode_harness.models.local import model as local
from harness.models.support import TINY

ONE_SENTENCE = {"stop": [".", "?", "!"]}


@pytest.mark.live
def test_one_loaded_model_plays_the_agent_and_the_user_and_each_is_counted(
    harness, suite, monkeypatch, tmp_path
):
    starts, start = [], local.start_engine
    monkeypatch.setattr(local, "start_engine", lambda *given: starts.append(given) or start(*given))
    # So small a model may ramble past its limit, which would be the user's failure.
    settings = local._settings
    monkeypatch.setattr(local, "_settings", lambda *given, **more: settings(*given, **more) | ONE_SENTENCE)
    source = suite(tasks=[{"question": "Hello.", "user": "You want to know the capital of France."}])
    flags = ["--modes", "none", "--no-examples", "--max-output-tokens", 32, "--max-turns", 2, "-o", "run"]
    assert harness("compare", source, "-m", TINY, "--user-model", TINY, *flags)[0] == 0
    run = read_run(tmp_path / "run")
    (episode,) = run.episodes
    assert len(starts) == 1 and len(episode.requests) == len(episode.replies) == len(episode.user_usage)
    assert all(usage.input_tokens > 200 and usage.output_tokens for usage in episode.user_usage)
    assert all(request.usage.input_tokens < 200 for request in episode.requests)
    limits = [one.model.sampling["max_tokens"] for one in (*run.header.arms, run.header.user)]
    assert limits == [32, 192]
