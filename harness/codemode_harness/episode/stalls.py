"""One rule, for every mode, for whether a reply got anywhere."""

from collections.abc import Sequence

from codemode_harness.gate.calls import Call
from codemode_harness.records import Message, Search


def stalls(transcript: Sequence[Message], calls: Sequence[Call], searches: Sequence[Search]) -> int:
    """How many of the latest replies, in a row, failed with no call that worked, or only repeated the last.

    A repeat that brings a new result, as polling does, is no stall.
    It goes by the calls, so code that crashes after a good call has got as far as a list of calls would.
    """
    failed = {call.reply for call in calls if call.error is not None}
    worked = {call.reply for call in calls if call.error is None} | {s.reply for s in searches if s.found}
    wrote = {call.reply for call in calls if call.writes and call.decision == "ok"}
    turns: list[list[object]] = []
    for message in transcript:
        if message.cause == "reply":
            turns.append([message.content, [(call.name, call.arguments) for call in message.calls]])
        elif message.cause == "result" and turns:
            turns[-1].append(message.content)
            failed |= {len(turns)} if message.is_error else set()
    for call in calls:
        if 0 < call.reply <= len(turns):
            turns[call.reply - 1].append(call.result_sha256)
    count = 0
    for number, (before, now) in enumerate(zip([None, *turns], turns, strict=False), start=1):
        is_stuck = (number in failed and number not in worked) or (now == before and number not in wrote)
        count = count + 1 if is_stuck else 0
    return count
