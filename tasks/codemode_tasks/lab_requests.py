"""The lab's requests as tasks: each is judged by the call that it should lead to."""

import json
from collections.abc import Sequence

from codemode_tasks.errors import SuiteError
from codemode_tasks.spec import RequestSpec
from codemode_tasks.suite import Task


def as_tasks(entries: Sequence[tuple[str, RequestSpec]]) -> list[Task]:
    tasks: dict[str, Task] = {}
    for number, (place, request) in enumerate(entries, start=1):
        name = request.id or f"request-{number}"
        if name in tasks:
            raise SuiteError(f"{place}: the id {name!r} is used twice; give each request its own")
        given = ", ".join(
            f"{key}={json.dumps(value, ensure_ascii=False)}"
            for key, value in sorted(request.arguments.items())
        )
        tasks[name] = Task(
            id=name,
            kind=request.tool,
            template=request.template or name,
            question=request.question.strip(),
            answer=f"{request.tool}({given})",
            ordered=request.ordered,
            call=request.model_dump(mode="json", include={"tool", "arguments", "ignore", "example"}),
        )
    return list(tasks.values())
