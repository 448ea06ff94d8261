"""How a setting is spelled on the command line, and which commands take it."""

import json
from dataclasses import dataclass
from typing import Any

from pydantic import Field

from codemode_harness.errors import UsageError

RUN, LIMITS, WRITES, MODEL = "Run", "Limits", "Tools that write", "Model"
"""The panels of `--help`."""
_RUN_EPISODES = ("compare", "sweep", "lab")


@dataclass(frozen=True)
class Flag:
    panel: str
    usage: str
    """Such as `-j --jobs N` or `--thinking/--no-thinking`. A last `...` means that it may be repeated."""
    help: str
    """The field's default is added to this, if it has one."""
    also: tuple[str, ...] = ()
    """The commands that take it besides compare, sweep and the lab's, such as "check" or "lab calls"."""
    not_for: tuple[str, ...] = ()
    on_resume: str | None = None
    """Its help under `resume`. Only a flag that can't change what is measured may have one."""

    @property
    def names(self) -> list[str]:
        return [word for word in self.usage.split() if word.startswith("-")]

    @property
    def metavar(self) -> str | None:
        return next((word for word in self.usage.split() if word not in self.names), None)

    @property
    def is_repeated(self) -> bool:
        return self.usage.endswith(" ...")

    def is_for(self, command: str) -> bool:
        group = command.split()[0]
        return command in self.also or (group in _RUN_EPISODES and not {command, group} & {*self.not_for})

    def words(self, value: Any) -> list[str]:
        """What one would type to give it this value, which is in the form that the log holds."""
        name = "-m" if "-m" in self.names else self.names[-1]
        if isinstance(value, bool):
            return [name.split("/")[0 if value else -1]]
        if isinstance(value, dict):
            value = [f"{key}={json.dumps(item)}" for key, item in value.items()]
        texts = value if self.is_repeated and isinstance(value, list) else [as_typed(value)]
        return [word for text in texts for word in (name, text)]


def flag(default: Any, panel: str, usage: str, help: str, **more: Any) -> Any:
    """Declare a field of `Settings` and its flag. The keywords are the other fields of `Flag`."""
    field = Field(default=default)
    field.metadata.append(Flag(panel, usage, help, **more))
    return field


def as_typed(value: Any) -> str:
    if isinstance(value, list | tuple):
        return ",".join(map(str, value))
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def parse_option(text: str) -> tuple[str, Any]:
    key, equals, value = text.partition("=")
    if not (key and equals):
        raise UsageError(f"--option {text!r} can't be read. Write KEY=VALUE, such as top_p=0.9.")
    try:
        return key, json.loads(value)
    except ValueError:
        return key, value
