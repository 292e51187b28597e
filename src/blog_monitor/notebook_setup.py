"""Installs the dependencies that a notebook's environment lacks, with minimal changes to other packages.

This module runs before the dependencies are installed, so it imports only the standard library and
`packaging`, which every kernel has.
"""

import importlib
import subprocess
import sys
import tomllib
from collections.abc import Collection, Mapping, Sequence
from importlib import metadata
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path
from tempfile import TemporaryDirectory

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from blog_monitor.core.errors import SettingsError

# An image's torch is built for its GPUs, and the other packages are built for that torch.
PINNED_PACKAGES = ("torch", "torchvision", "torchaudio", "triton")


def install_missing(*extras: str) -> None:
    """Install the base requirements and `extras`. An extra that cannot be installed is skipped."""
    try:
        _install_requirements(_read_requirements(extras))
    except SettingsError:
        _install_requirements(_read_requirements(()))
        for extra in extras:  # Separately: a saved run needs "kaggle" even if "local" fails.
            try:
                _install_requirements(_read_requirements([extra]))
            except SettingsError as error:
                print(f"{error} Continuing without it. 已跳过，继续运行。", file=sys.stderr)


def _read_requirements(extras: Sequence[str]) -> list[Requirement]:
    """Read the metadata of the unpacked wheel that contains this file, or else the checkout's pyproject."""
    import_root = Path(__file__).parents[1]
    if wheel := next(iter(metadata.distributions(name="blog-monitor", path=[str(import_root)])), None):
        lines = wheel.requires or []
    else:
        project = tomllib.loads((import_root.parent / "pyproject.toml").read_text("utf-8"))["project"]
        extra_lines = (line for extra in extras for line in project["optional-dependencies"].get(extra, ()))
        lines = [*project["dependencies"], *extra_lines]
    return [
        requirement
        for requirement in map(Requirement, lines)
        if not requirement.marker
        or any(requirement.marker.evaluate({"extra": extra}) for extra in ("", *extras))
    ]


def _needs_installation(requirement: Requirement) -> bool:
    """True if the package is missing or below the lower bound. The upper bound forces no downgrade."""
    version = _get_version(requirement.name)
    if version is None:
        return True
    lower_bound = SpecifierSet(",".join(str(spec) for spec in requirement.specifier if spec.operator == ">="))
    return requirement.name not in PINNED_PACKAGES and not lower_bound.contains(version, prereleases=True)


def _install_requirements(requirements: Sequence[Requirement]) -> None:
    missing_requirements = {
        requirement.name: requirement for requirement in filter(_needs_installation, requirements)
    }
    if not missing_requirements:
        return
    print(f"Installing / 正在安装: {', '.join(missing_requirements)}", flush=True)
    imported_modules = _list_imported_modules()
    dependencies = {canonicalize_name(requirement.name) for requirement in requirements}
    old_versions = {name: _get_version(name) for name in {*PINNED_PACKAGES, *imported_modules, *dependencies}}
    preferred_pins = set(old_versions) - set(map(canonicalize_name, missing_requirements))
    specifiers = [f"{name}{requirement.specifier}" for name, requirement in missing_requirements.items()]
    for pinned_names in (preferred_pins, PINNED_PACKAGES):
        constraints = [f"{name}=={old_versions[name]}" for name in pinned_names if old_versions[name]]
        pip_error = _run_pip(specifiers, constraints)
        if pip_error is None:
            importlib.invalidate_caches()
            upgraded_names = {name for name in imported_modules if _get_version(name) != old_versions[name]}
            _unload_modules(upgraded_names, imported_modules, dependencies)
            return
    raise SettingsError(
        f"Cannot install {', '.join(missing_requirements)} ({pip_error}). On Kaggle, turn Internet on in the "
        "notebook's settings and run again. "
        "安装失败：在 Kaggle 上请先在笔记本设置中打开 Internet，再重新运行。"
    )


def _run_pip(specifiers: Sequence[str], constraints: Sequence[str]) -> str | None:
    """Return pip's error message, or None on success."""
    with TemporaryDirectory() as directory:
        constraints_path = Path(directory, "constraints.txt")
        constraints_path.write_text("\n".join(constraints))
        command = [sys.executable, "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
        command += ["--retries", "2", "--constraint", str(constraints_path), *specifiers]
        process = subprocess.run(command, capture_output=True, text=True, errors="replace")
    lines = process.stderr.strip().splitlines() or ["pip failed"]
    errors = (line.removeprefix("ERROR: ") for line in lines if line.lower().startswith("error"))
    return next(errors, lines[-1])[:200] if process.returncode else None


def _get_version(name: str) -> str | None:
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        return None


def _list_imported_modules() -> dict[str, list[str]]:
    """Group the imported modules by distribution. Start-up hooks, which have private names, are omitted."""
    distributions = metadata.packages_distributions()
    modules_by_distribution: dict[str, list[str]] = {}
    for module in list(sys.modules):
        for name in [] if module.startswith("_") else distributions.get(module.partition(".")[0], []):
            modules_by_distribution.setdefault(canonicalize_name(name), []).append(module)
    return modules_by_distribution


def _unload_modules(
    upgraded_names: Collection[str], imported_modules: Mapping[str, list[str]], dependencies: Collection[str]
) -> None:
    """Remove `upgraded_names`, and the `dependencies` that require those distributions, from sys.modules."""
    for name, modules in imported_modules.items():
        required_names = (canonicalize_name(Requirement(line).name) for line in metadata.requires(name) or ())
        if name not in upgraded_names and (
            name not in dependencies or set(required_names).isdisjoint(upgraded_names)
        ):
            continue
        # Only the loaded version counts: a pure-Python package may be upgraded to a compiled one.
        paths = (str(getattr(sys.modules.get(module), "__dict__", {}).get("__file__")) for module in modules)
        if not any(path.endswith(tuple(EXTENSION_SUFFIXES)) for path in paths):
            for module in modules:
                sys.modules.pop(module, None)
        elif name in upgraded_names:  # An extension module cannot be reloaded.
            print(f"{name} was in use: restart the kernel. {name} 已更新，请重启内核。", file=sys.stderr)
