"""The setup cell's installer, with the real pip and stub packages in a new virtual environment."""

import os
import shutil
import subprocess
import venv
import zipfile
from pathlib import Path

import packaging
import pip
import pytest

from tests.conftest import ROOT

# "name-version": requirements.
INSTALLED_PACKAGES = {
    "torch-1": [],
    "loaded-1": [],
    "outdated-1": [],
    "dependent-1": ["outdated"],
    "newer-9": [],
}
INDEX_PACKAGES = {
    "torch-2": [],
    "loaded-2": [],
    "outdated-2": [],
    "newer-1": [],
    "agent-1": ["torch", "loaded"],
    "agent-2": ["loaded>=2"],
    "agent-3": ["torch>=2"],
    "upgrader-1": ["loaded>=2"],
    "conflicting-1": ["torch>=2"],
}


def build_wheel_files(package, requirements):
    name, version = package.split("-")
    headers = f"Name: {name}\nVersion: {version}\n"
    headers += "".join(f"Requires-Dist: {requirement}\n" for requirement in requirements)
    files = {
        f"{name}.py": f"version = {version}\n" + ("import outdated\n" if name == "dependent" else ""),
        f"{package}.dist-info/METADATA": f"Metadata-Version: 2.1\n{headers}",
        f"{package}.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    record = f"{package}.dist-info/RECORD"
    return files | {record: "".join(f"{file},,\n" for file in [*files, record])}


@pytest.fixture
def run_installer(tmp_path):
    builder = venv.EnvBuilder(symlinks=os.name == "posix")
    builder.create(tmp_path / "env")
    context = builder.ensure_directories(tmp_path / "env")
    (site,) = (tmp_path / "env").glob("[lL]ib/**/site-packages")
    for package, requirements in (INSTALLED_PACKAGES | INDEX_PACKAGES).items():
        with zipfile.ZipFile(tmp_path / f"{package}-py3-none-any.whl", "w") as wheel:
            for name, text in build_wheel_files(package, requirements).items():
                wheel.writestr(name, text)
            if package in INSTALLED_PACKAGES:
                wheel.extractall(site)
    for module in (pip, packaging):
        shutil.copytree(Path(module.__file__).parent, site / module.__name__)
    shutil.copytree(ROOT / "src", tmp_path / "src")
    env = {name: value for name, value in os.environ.items() if not name.startswith(("PIP_", "PYTHON"))}
    env |= {"PIP_CONFIG_FILE": os.devnull, "PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(tmp_path)}
    env |= {"PYTHONPATH": str(tmp_path / "src"), "PYTHONUTF8": "1", "PYTHONDONTWRITEBYTECODE": "1"}

    def run_installer(dependencies, local_extra, probe_source, kaggle_extra=()):
        project = f"[project]\ndependencies = {dependencies}\noptional-dependencies.local = {local_extra}"
        project += f"\noptional-dependencies.kaggle = {list(kaggle_extra)}"
        (tmp_path / "pyproject.toml").write_text(project)
        script = "import loaded, dependent\nfrom blog_monitor.notebook_setup import install_missing\n"
        script += "install_missing('local', 'kaggle')\n"
        script += f"import newer, dependent, loaded, outdated, torch\n{probe_source}"
        return subprocess.run([context.env_exe, "-c", script], env=env, capture_output=True, encoding="utf-8")

    return run_installer


def test_only_missing_or_outdated_packages_are_installed(run_installer):
    dependencies, local_extra = ["agent", "outdated>=2", "dependent", "newer>=1,<2"], ["torch>=2"]
    probe_source = (
        "import agent; modules = agent, torch, loaded, outdated, dependent.outdated, newer\n"
        "print([module.version for module in modules])"
    )
    assert (
        run_installer(dependencies, local_extra, probe_source).stdout
        == "Installing / 正在安装: agent, outdated\n[1, 1, 1, 2, 2, 9]\n"
    )
    assert run_installer(dependencies, local_extra, probe_source).stdout == "[1, 1, 1, 2, 2, 9]\n"


def test_imported_package_is_upgraded_but_torch_is_pinned(run_installer):
    process = run_installer(
        ["upgrader"], ["conflicting"], "import upgrader; print(loaded.version, torch.version)"
    )
    assert process.stdout.endswith("\n2 1\n")
    assert "Cannot install conflicting" in process.stderr and len(process.stderr.splitlines()) == 1


def test_failed_extra_does_not_block_other_extras(run_installer):
    process = run_installer([], ["conflicting"], "import agent", kaggle_extra=["agent"])
    assert process.returncode == 0 and "Cannot install conflicting" in process.stderr


def test_failed_install_advises_internet(run_installer):
    process = run_installer(["absent"], [], "")
    assert process.returncode and "turn Internet on" in process.stderr.splitlines()[-1]
