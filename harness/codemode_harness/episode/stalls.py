"""One rule, for every mode, for whether a reply got anywhere."""

from collections.abc import Sequence

from codemode_harness.gate.calls import Call
from codemode_harness.records import Message, Search


def stalls(transcript: Sequence[Message], calls: Sequence[Call], searches: Sequence[Search]) -> int:
    """How many of the latest replies, in a row, failed with no call that worked, or only repeated the last.

    It goes by the calls, so code that crashes after a good call has got as far as a list of calls would.
    """
    failed = {call.reply for call in calls if call.error is not None}
    worked = {call.reply for call in calls if call.error is None} | {s.reply for s in searches if s.found}
    wrote = {call.reply for call in calls if call.writes and call.decision == "ok"}
    said: list[object] = []
    for message in transcript:
        if message.cause == "reply":
            said.append((message.content, [(call.name, call.arguments) for call in message.calls]))
        elif message.cause == "result" and message.is_error:
            failed.add(len(said))
    count = 0
    for number, (before, now) in enumerate(zip([None, *said], said, strict=False), start=1):
        is_stuck = (number in failed and number not in worked) or (now == before and number not in wrote)
        count = count + 1 if is_stuck else 0
    return count
