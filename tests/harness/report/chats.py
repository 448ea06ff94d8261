"""Made-up logs of conversations. No model produced their words or their token counts."""

from codemode_harness.episode.meter import characters
from codemode_harness.log.format import Episode, RequestRecord, UserTurn
from codemode_harness.log.interventions import with_interventions
from codemode_harness.records import Message, ToolCall, Usage
from harness import logs

OUTPUT = 5


def said(turn):
    return f"Words of the user {turn:02}"


def replied(turn):
    return f"Reply of the agent {turn:02}"


def task(number, turns=3, **fields):
    script = tuple(map(said, range(1, turns + 1)))
    return logs.task(number, **{"question": script[0], "turns": script} | fields)


def episode(label, task_id, results, *, answers_last=True, words=said, reply=replied, **fields):
    """A turn for each of `results`, with one call whose result is that long, or none if that is 0.

    A character of input is a token. The instructions have 100, and a turn's words and reply 20 and 21.
    """
    transcript = [Message(role="system", cause="instructions", content="i" * 100)]
    turns, requests, calls = [], [], []

    def ask(**message):
        sizes = characters(transcript, ())
        usage = Usage(input_tokens=sum(sizes.values()), output_tokens=OUTPUT)
        requests.append(RequestRecord(usage=usage, characters=sizes, retold=True))
        transcript.append(Message(role="assistant", cause="reply", **message))

    for number, size in enumerate(results, start=1):
        is_answered = answers_last or number < len(results)
        answer = reply(number) if is_answered else None
        turns.append(UserTurn(said=words(number), requests_before=len(requests), reply=answer))
        transcript.append(Message(role="user", cause="question", content=words(number)))
        if size:
            ask(calls=(ToolCall(id="c", name="lookup", arguments='{"key": "a"}'),))
            calls.append(logs.gate_call(reply=len(requests)))
            transcript.append(Message(role="tool", cause="result", content=str(number % 10) * size))
        if is_answered:
            ask(content=answer)
    plain = {"transcript": transcript, "turns": turns, "requests": requests, "calls": calls}
    outcome = "correct" if answers_last else "step_limit"
    made = Episode(arm=label, task=task_id, **plain | {"outcome": outcome} | fields)
    return with_interventions(made, sandbox=None, window=None)


def run(arms, price=None, **header):
    """`arms` gives each label its conversations: each an episode, or the `results` to make one of."""
    episodes = [
        one if isinstance(one, Episode) else episode(label, f"t{number}", one)
        for label, conversations in arms.items()
        for number, one in enumerate(conversations)
    ]
    tasks = header.pop("tasks", None) or [task(n) for n in range(len(next(iter(arms.values()))))]
    return logs.log(episodes, tasks, [logs.arm(label, price=price) for label in arms], **header)


def with_usage(made, change):
    """The episode with `change(place, usage)` for the usage of each request."""
    requests = (
        one.model_copy(update={"usage": change(place, one.usage)}) for place, one in enumerate(made.requests)
    )
    return made.model_copy(update={"requests": tuple(requests)})
