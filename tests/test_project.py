"""The project as a whole: its layers, its packaging, and its manual against its code."""

import ast
import graphlib
import re
import subprocess
import sys
import tomllib
from collections import defaultdict
from pathlib import Path

import click
import pytest

from blog_monitor.cli.group import commands
from tests.conftest import ROOT

PACKAGE = ROOT / "src" / "blog_monitor"
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
PAGES = [ROOT / "README.md", ROOT / "README.zh.md", *sorted((ROOT / "docs").glob("*.md"))]

# Highest layer first. A package imports from lower layers, or acyclically within its own.
LAYERS = [
    "cli notebook notebook_setup assistant views web mcp_server",
    "monitor preview services pipeline",
    "sources agent ranking models delivery",
    "settings store net",
    "core __init__",
]


def build_import_graph():
    modules = {
        ".".join(path.relative_to(PACKAGE).with_suffix("").parts).removesuffix(".__init__"): path
        for path in PACKAGE.rglob("*.py")
    }
    graph = {name: set() for name in modules}
    for name, path in modules.items():
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("blog_monitor"):
                base = node.module.removeprefix("blog_monitor").lstrip(".")
                imported_names = (f"{base}.{alias.name}".lstrip(".") for alias in node.names)
                graph[name] |= {
                    module if module in modules else base or "__init__" for module in imported_names
                }
    return graph


def test_imports_follow_layer_order():
    layer_indexes = {
        package: layer_index for layer_index, line in enumerate(LAYERS) for package in line.split()
    }
    graph = build_import_graph()
    upward_imports = [
        (name, dependency)
        for name, dependencies in graph.items()
        for dependency in dependencies
        if layer_indexes[dependency.partition(".")[0]] < layer_indexes[name.partition(".")[0]]
    ]
    assert upward_imports == []
    graphlib.TopologicalSorter(graph).prepare()  # Raises on a cycle.


def test_packages_have_no_import_cycle():
    package_graph = defaultdict(set)
    for module, dependencies in build_import_graph().items():
        package = module.partition(".")[0]
        package_graph[package] |= {name.partition(".")[0] for name in dependencies} - {package}
    graphlib.TopologicalSorter(package_graph).prepare()  # Raises on a cycle.


def test_requirements_match_project_dependencies():
    requirements = {
        line for line in (ROOT / "requirements.txt").read_text().splitlines() if line[:1].isalpha()
    }
    extras = PROJECT["optional-dependencies"]
    assert requirements == {*PROJECT["dependencies"], *extras["local"], *extras["kaggle"], *extras["apprise"]}


def test_documented_variables_match_source():
    source = "".join(path.read_text(encoding="utf-8") for path in PACKAGE.rglob("*.py"))
    prefixed_names = re.findall(r'(?:PREFIX \+ |_language\(variables, )"([A-Z_]+)"', source)
    other_names = re.findall(
        r'"((?:EMAIL|TARGET|WECHAT|RESEND|SERVERCHAN|SMTP|APPRISE|HUE|OPEN_METEO)_[A-Z_]+)"', source
    )
    source_variables = {*(f"BLOG_MONITOR_{name}" for name in prefixed_names), *other_names}
    manual = (ROOT / "docs" / "reference.md").read_text(encoding="utf-8")
    first_cells = "".join(re.findall(r"^\| [^|]+", manual, re.MULTILINE))
    assert set(re.findall(r"`([A-Z]+_[A-Z_]+)`", first_cells)) == source_variables
    assert (
        set(re.findall(r"([A-Z]+_[A-Z_]+)=", (ROOT / ".env.example").read_text(encoding="utf-8")))
        <= source_variables
    )


@pytest.mark.parametrize("name", commands.list_commands(None))
def test_command_options_are_documented(name):
    manual = (ROOT / "docs" / "reference.md").read_text(encoding="utf-8")
    row = re.search(rf"^\| `{name}[ `].*", manual, re.MULTILINE)[0]
    options = [p for p in commands.get_command(None, name).params if isinstance(p, click.Option)]
    assert set(re.findall(r"--[a-z-]+", row)) == {max(option.opts, key=len) for option in options}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_resolve(page):
    targets = re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_installed_wheel_runs_check_without_torch(user, tmp_path):
    def run_pip(python, *arguments):
        subprocess.run([sys.executable, "-m", "pip", "--python", python, "-q", *arguments], check=True)

    run_pip(sys.executable, "wheel", "--no-deps", "--no-build-isolation", "--wheel-dir", "dist", ROOT)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", "venv"], check=True)
    scripts = tmp_path / "venv" / Path(sys.executable).parent.name
    run_pip(scripts / "python", "install", "--no-compile", *Path("dist").glob("*.whl"))
    assert not list(tmp_path.glob("venv/**/site-packages/torch"))

    user.unset_variables("BLOG_MONITOR_MODEL")
    user.blog.publish("From the wheel")
    stdout = subprocess.check_output([scripts / "blog-monitor", "check", user.blog.feed_url], text=True)
    assert "by: rule" in stdout and "No model summary" in stdout
    assert user.count_deliveries("From the wheel") == (1, 1)


def test_interfaces_use_only_services():
    allowed_names = {"Feed", "FeedOptions", "PostHistory", "DeliveryRecord"}  # Record types.
    violations = [
        (path.name, alias.name)
        for pattern in ("cli/*.py", "views/*.py", "notebook.py", "assistant/**/*.py")
        for path in PACKAGE.glob(pattern)
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if isinstance(node, ast.ImportFrom)
        for alias in node.names
        if re.match(r"blog_monitor\.(store|pipeline|delivery)\b", f"{node.module}.{alias.name}")
        and alias.name not in allowed_names
    ]
    assert violations == []


def test_only_interfaces_install_signal_handlers():
    paths = {
        path.relative_to(PACKAGE).as_posix()
        for path in PACKAGE.rglob("*.py")
        if re.search(r"(handle_signals|signal\.signal|add_signal_handler)\(", path.read_text("utf-8"))
    }
    assert {path for path in paths if not path.startswith("cli/")} == {"core/signals.py", "notebook.py"}
