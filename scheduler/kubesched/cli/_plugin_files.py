"""`--plugin`: plugins from a file or a module, with nothing to install."""

import importlib
import importlib.util
import inspect
import sys
import traceback
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType

from kubesched.config._errors import InputError
from kubesched.framework._plugin import Plugin


def load_plugins(source: str) -> list[type[Plugin]]:
    """The plugins that a file or module defines or lists in `__all__`, except abstract and private ones."""
    is_file = source.endswith(".py") or "/" in source or Path(source).is_file()
    try:
        module = _import_file(Path(source)) if is_file else importlib.import_module(source)
    except InputError:
        raise
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and f"{source}.".startswith(f"{error.name}."):
            raise InputError(f"--plugin {source}: no such file or installed module") from None
        raise InputError(f"--plugin {source}: {_located(error)}") from None
    exported = getattr(module, "__all__", None)
    plugins = [
        value
        for name, value in vars(module).items()
        if isinstance(value, type) and issubclass(value, Plugin) and value is not Plugin
        if (name in exported if exported else _is_own(module, value) and not name.startswith("_"))
        if not inspect.isabstract(value)
    ]
    if not plugins:
        raise InputError(f"--plugin {source}: it defines no subclass of kubesched.Plugin")
    return list(dict.fromkeys(plugins))


def _is_own(module: ModuleType, value: type) -> bool:
    return f"{value.__module__}.".startswith(f"{module.__name__}.")


def _import_file(path: Path) -> ModuleType:
    if not path.is_file():
        raise InputError(f"--plugin {path}: no such file")
    # Use a generated module name, so that a file such as `queue.py` does not shadow the standard library.
    name = f"kubesched_plugin_{len(sys.modules)}_{path.stem.replace('.', '_')}"
    spec = importlib.util.spec_from_loader(name, loader := SourceFileLoader(name, str(path)))
    assert spec
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    sys.path.append(str(path.parent.absolute()))  # For its neighbours; last, so they shadow nothing.
    loader.exec_module(module)
    return module


def _located(error: Exception) -> str:
    if isinstance(error, SyntaxError):
        return f"{error.filename}:{error.lineno}: SyntaxError: {error.msg}"
    frames = [each for each in traceback.extract_tb(error.__traceback__) if each.name == "<module>"]
    where = f"{frames[0].filename}:{frames[0].lineno}: " if frames else ""
    return f"{where}{type(error).__name__}: {error}"
