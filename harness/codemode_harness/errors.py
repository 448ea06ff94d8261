"""Errors that end a command. Each message says what was wrong and what would work."""


class UsageError(Exception):
    """Bad usage or input: exit 2."""


class RunError(Exception):
    """The run can't start or go on, such as for a server that is down: exit 1."""


class DeadEnd(RunError):
    """An error that these settings would meet again, so the run can't be resumed."""


class NoFixedSet(UsageError):
    """The lab's experiment on error texts doesn't apply to this suite."""
