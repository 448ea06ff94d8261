"""Made-up runs whose tasks have no key, and a scripted reviewer for them."""

import csv
import io

from harness import logs


def run(answers, tokens=None, **header):
    """`answers` gives each arm a character a task. `7` is right, and `-` is an episode that was cut short."""
    tasks = [logs.task(number, answer=None) for number in range(len(next(iter(answers.values()))))]
    episodes = [
        logs.episode(
            label,
            task.id,
            tokens=(tokens or {}).get(label, 1000),
            answer=answer,
            outcome="bad_reply" if answer == "-" else "unjudged",
        )
        for label, marks in answers.items()
        for task, answer in zip(tasks, marks, strict=True)
    ]
    return logs.log(episodes, tasks, map(logs.arm, answers), **header)


def rows(sheet):
    return list(csv.DictReader(io.StringIO(sheet.removeprefix("\ufeff"), newline="")))


def ruled(sheet, is_right=lambda question, answer: answer == "7"):
    names = {(True, True): "both", (True, False): "a", (False, True): "b", (False, False): "neither"}
    return [
        row | {"right": names[tuple(is_right(row["question"], row[f"answer_{side}"]) for side in "ab")]}
        for row in rows(sheet)
    ]


def write(path, filled, encoding="utf-8", **dialect):
    with path.open("w", encoding=encoding, newline="") as file:
        writer = csv.DictWriter(file, list(filled[0]), **dialect)
        writer.writeheader()
        writer.writerows(filled)
    return path


def review(harness, folder, *judge):
    """Judge every open pair through a sheet, and return how many there were."""
    filled = ruled(harness("review", folder, "--sheet")[1], *judge)
    status, _, errors = harness("review", folder, "--from", write(folder / "sheet.csv", filled))
    assert status == 0, errors
    return len(filled)
