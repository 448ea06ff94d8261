import random

import pytest

from codemode_harness.runtime.calling.discovery import bm25_weights


def test_the_scores_are_those_of_bm25s():
    import bm25s

    rng, words = random.Random(0), [f"w{n}" for n in range(30)]
    for size in (1, 2, 5, 80):
        texts = [rng.choices(words, range(1, 31), k=rng.randint(1, 40)) for _ in range(size)]
        reference, weights = bm25s.BM25(), bm25_weights(texts)
        reference.index(texts, show_progress=False)
        for query in (rng.choices([*words, "unknown"], k=rng.randint(1, 6)) for _ in range(20)):
            scores = [sum(one.get(term, 0) for term in query) for one in weights]
            assert scores == pytest.approx(list(reference.get_scores(query)), rel=1e-5)
