"""From a run's log to its figures and its advice. `analysis.summarize` is the way in, and gives a `summary`.

- Statistics: `pairs` are weighed by a test of `significance`, made of `stats`, in a `pairwise` comparison.
- Cost: `billing` prices one episode, and `cost` sets two arms' bills side by side.
- Production: `traffic` sets the first arm against recorded conversations, and a change against their bill.
- Decision: a `choice` is made between two arms, and the run's `advice` and `ranking` follow from those.
- First screen: the `overview` has its figures, and `display` names the arms and rounds the numbers.
- Caveats: `interventions` and the `review` can withhold a choice, and `caveats` are the warnings.
"""
