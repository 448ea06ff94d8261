"""What a reader must know before trusting a run: the few caveats that are `weighty`, and all `warnings`."""

from codemode_harness.results.caveats.losses import MOST_REFUSALS, is_dead_end, refused_pairs, resume_helps
from codemode_harness.results.caveats.weighty import the_rest, with_caveats

__all__ = ["MOST_REFUSALS", "is_dead_end", "refused_pairs", "resume_helps", "the_rest", "with_caveats"]
