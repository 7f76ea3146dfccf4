"""What users name as a target: a URL, `module:name` or `file.py:name`."""

import importlib
import importlib.util
import sys
from functools import reduce
from pathlib import Path
from types import ModuleType
from typing import Any

from spanjury._replay.wire import MissingModule, SetupError


def is_url(target: str) -> bool:
    return target.lower().startswith(("http://", "https://"))


def load_target(target: str, folder: Path) -> Any:
    """Import the object. Files and modules are looked for from `folder`."""
    source, _, name = target.rpartition(":")
    if not source or not name:
        raise SetupError(f"cannot import {target!r}: write module:function or file.py:function")
    is_file = source.endswith(".py")
    if is_file and not (folder / source).is_file():
        raise SetupError(f"cannot import {target!r}: no such file {source}")
    try:
        if is_file:
            module = _import_file((folder / source).resolve())
        else:
            _search_first(folder.resolve())
            module = importlib.import_module(source)
        return reduce(getattr, name.split("."), module)
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        cause = " ".join(f"{type(error).__name__}: {error}".split())
        kind = MissingModule if isinstance(error, ImportError) else SetupError
        raise kind(f"cannot import {target!r}: {cause}") from error


def _import_file(file: Path) -> ModuleType:
    """Import a file so that both its relative imports and those of its neighbours work."""
    root = file.parent
    while (root / "__init__.py").is_file():
        root = root.parent
    _search_first(root)
    if str(file.parent) not in sys.path:
        sys.path.append(str(file.parent))
    name = ".".join(file.relative_to(root).with_suffix("").parts)
    found = importlib.util.find_spec(name) if "." not in file.stem else None
    if found and found.origin == str(file):
        return importlib.import_module(name)
    # Another module has taken the name, as when two agents are both called agent.py.
    name = f"{file.stem}_{abs(hash(file)):x}"
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, file)
        assert spec and spec.loader
        sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(sys.modules[name])
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def _search_first(folder: Path) -> None:
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))
