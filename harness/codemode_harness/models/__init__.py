"""The models that a run can measure."""

from codemode_harness.models.providers import DEFAULT_MODEL, check_model, open_model

__all__ = ["DEFAULT_MODEL", "check_model", "open_model"]
