"""Imports a user's file. It changes the whole process, so only the worker calls it."""

import importlib.machinery
import importlib.util
import os
import sys
import sysconfig
import traceback
import typing
from contextlib import suppress
from pathlib import Path
from types import ModuleType

from codemode_tasks.errors import SuiteError


def move_in(path: Path) -> None:
    """Make the process as it would be if the file were run as a script."""
    sys.path[:] = [str(Path(entry).absolute()) for entry in sys.path]
    os.chdir(path.parent)
    sys.argv = [str(path)]
    sys.dont_write_bytecode = True
    if sys.version_info < (3, 12) and "pydantic_core" in sys.modules:
        # Before Python 3.12 pydantic refuses typing.TypedDict, and users shouldn't have to rewrite theirs.
        typing.TypedDict = importlib.import_module("typing_extensions").TypedDict


def import_file(path: Path) -> ModuleType:
    """A file that another has already imported isn't run again, so that both see one state."""
    if imported := modules_of(path):
        return imported[0]
    if str(path.parent) not in sys.path:
        # As for a script, neighbours come before installed packages, though not before the standard ones.
        installed = {sysconfig.get_path("purelib"), sysconfig.get_path("platlib")}
        first_installed = next((i for i, entry in enumerate(sys.path) if entry in installed), len(sys.path))
        sys.path.insert(first_installed, str(path.parent))
    taken = path.stem in sys.modules or path.stem in sys.stdlib_module_names or not path.stem.isidentifier()
    name = next(name for n in range(1000) if (name := f"suite_tools{n or ''}") not in sys.modules)
    loader = importlib.machinery.SourceFileLoader(name if taken else path.stem, str(path))
    spec = importlib.util.spec_from_file_location(loader.name, path, loader=loader)
    assert spec
    module = sys.modules[loader.name] = importlib.util.module_from_spec(spec)
    try:
        loader.exec_module(module)
    except BaseException as error:
        raise SuiteError(f"{_place(error, path)}: {summary(error)}. {_fix(error, path)}") from None
    return module


def modules_of(path: Path) -> list[ModuleType]:
    found = []
    for module in list(sys.modules.values()):
        # Not `getattr`, which would wake a lazy module.
        with suppress(AttributeError, KeyError, TypeError, OSError):
            file = object.__getattribute__(module, "__dict__")["__file__"]
            if Path(file).name == path.name and path.samefile(file) and module not in found:
                found.append(module)
    return found


def _place(error: BaseException, path: Path) -> str:
    if isinstance(error, SyntaxError) and error.filename:
        return f"{error.filename}, line {error.lineno}"
    own = [
        f"{frame.filename}, line {frame.lineno}"
        for frame in traceback.extract_tb(error.__traceback__)
        if Path(frame.filename).parent == path.parent
    ]
    return own[-1] if own else str(path)


def summary(error: BaseException) -> str:
    text = error.msg if isinstance(error, SyntaxError) else str(error)
    return f"{type(error).__name__}: {' '.join(text.split())[:300]}".removesuffix(": ").removesuffix(".")


def _fix(error: BaseException, path: Path) -> str:
    if isinstance(error, ImportError | AttributeError):
        owner = error.name if isinstance(error, ImportError) else getattr(error.obj, "__name__", None)
        module = str(owner).partition(".")[0]
        if module in sys.stdlib_module_names and any(
            (path.parent / name).exists() for name in (module, f"{module}.py")
        ):
            return f"Your {module} has the name of a standard module, which comes first: rename yours."
    if isinstance(error, ModuleNotFoundError):
        return f"Install it for {sys.executable}, or put it beside the file."
    if isinstance(error, ImportError) and "relative import" in str(error):
        return "The file is imported on its own: import its neighbours by their plain names."
    if isinstance(error, SystemExit | EOFError):
        return 'Put what runs it as a script under `if __name__ == "__main__":`.'
    return "Mend that, so that the file can be imported."
