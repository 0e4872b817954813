"""Installs a front end under another package's name, for code that cannot be edited."""

import importlib.machinery
import importlib.util
import pkgutil
import sys
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType


def install_as(
    name: str,
    package: ModuleType,
    *,
    views: Mapping[str, Mapping[str, object]],
    synonyms: Mapping[str, str],
    stand_ins: Path,
    installer: str,
) -> None:
    """Makes `import name`, and imports of its submodules, give `package` and its own. Once is enough.

    `views` are further modules, by full name and parents first, with what they hold. One that the package
    has is left out. `synonyms` are further names for any of these modules.

    `stand_ins` is a folder with a file for each top-level name, which calls the function `installer`. A
    spawned worker finds those, since it inherits sys.path but not sys.modules.
    """
    if sys.modules.get(name) is package:
        return
    _refuse_imported(stand_ins, installer)
    modules = {name: package}
    for entry in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
        modules[name + entry.name.removeprefix(package.__name__)] = importlib.import_module(entry.name)

    # With every name in sys.modules, an import neither runs a file a second time nor overwrites a class with
    # the module of the same name.
    for full_name, contents in views.items():
        if full_name not in modules:
            modules.update(_add_view(full_name, contents, modules))
    sys.modules.update({**modules, **{synonym: modules[known] for synonym, known in synonyms.items()}})
    if str(stand_ins) not in sys.path:
        sys.path.insert(0, str(stand_ins))


def _refuse_imported(stand_ins: Path, installer: str) -> None:
    for name in sorted(file.stem for file in stand_ins.glob("*.py")):
        if (module := sys.modules.get(name)) is None:
            continue
        file = getattr(module, "__file__", None)
        if file is None or Path(file).parent.resolve() != stand_ins.resolve():
            raise ImportError(
                f"{name} is already imported ({module!r}), and its tensors do not mix with voxconv's. "
                f"Call {installer}() before anything imports it."
            )


def _add_view(
    name: str, contents: Mapping[str, object], modules: Mapping[str, ModuleType]
) -> dict[str, ModuleType]:
    """A new module inside its parent. `from parent import child` looks under the parent's true name."""
    view = importlib.util.module_from_spec(importlib.machinery.ModuleSpec(name, None))
    vars(view).update(contents)
    parent_name, _, child = name.rpartition(".")
    if not parent_name:
        return {name: view}
    parent = modules[parent_name]
    vars(parent).setdefault("__path__", [])
    vars(parent).setdefault(child, view)
    return {name: view, f"{parent.__name__}.{child}": view}
