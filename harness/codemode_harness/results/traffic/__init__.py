"""What a run says of production, where its tasks were drawn from recorded conversations.

`fidelity` sets the first arm against what was recorded, and `causes` says why it may be far off. `sample`
carries two arms' ratio of costs over to the traffic, and `bill` puts that in money and in words.
"""
