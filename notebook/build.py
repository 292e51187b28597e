"""Writes blog_monitor_agent.ipynb from its text source, with this project's wheel inside.

python notebook/build.py [OUTPUT]
"""

import base64
import io
import lzma
import re
import sys
import zipfile
from pathlib import Path
from tempfile import TemporaryDirectory

import jupytext
import nbformat
from flit_core.wheel import make_wheel_in

ROOT = Path(__file__).resolve().parents[1]
SOURCE_PATH = ROOT / "notebook" / "blog_monitor_agent.py"
NOTEBOOK_PATH = ROOT / "blog_monitor_agent.ipynb"
EXCLUDED_PREFIX = "blog_monitor/web/"  # A notebook runs no server, and Kaggle limits it to 1 MB.
METADATA = {
    "kernelspec": {"display_name": "Python 3", "language": "python", "name": "python3"},
    "language_info": {"name": "python"},
}


def build_wheel() -> bytes:
    """Return the wheel as one xz stream, which is much smaller than its separately compressed files.

    Timestamps and file modes are omitted, because they differ between checkouts.
    """
    buffer = io.BytesIO()
    with (
        TemporaryDirectory() as directory,
        zipfile.ZipFile(make_wheel_in(ROOT / "pyproject.toml", Path(directory)).file) as original_wheel,
        zipfile.ZipFile(buffer, "w") as repacked_wheel,
    ):
        for name in original_wheel.namelist():
            if name.startswith(EXCLUDED_PREFIX):
                continue
            entry = zipfile.ZipInfo(name)
            entry.create_system, entry.external_attr = 3, 0o100644 << 16  # Unix, a regular file.
            repacked_wheel.writestr(entry, original_wheel.read(name))
    return lzma.compress(buffer.getvalue())


def build_notebook() -> nbformat.NotebookNode:
    notebook = jupytext.read(SOURCE_PATH, fmt="py:percent")
    notebook.metadata = nbformat.from_dict(METADATA)
    for index, cell in enumerate(notebook.cells):
        cell.id = f"cell-{index}"
        cell.metadata.pop("lines_to_next_cell", None)
        if cell.cell_type == "markdown":
            cell.source = unwrap_paragraphs(cell.source)
        elif "wheel" in cell.metadata.get("tags", ()):
            # One long line takes one row even where the cell is not collapsed.
            comment = cell.source.partition("  ")[2]
            cell.source = f'{comment}\nWHEEL = "{base64.b64encode(build_wheel()).decode()}"'
    return notebook


def unwrap_paragraphs(markdown: str) -> str:
    """Join wrapped lines: a front end renders them as line breaks, or as spaces inside Chinese text."""
    # A line that holds only ">" separates the paragraphs of a quotation.
    text = re.sub(r"(?<=[!-~])(?<!\n>)\n> |(?<=\S)(?<!\n>)\n> (?=[!-~])", " ", markdown)
    text = re.sub(r"(?<=\S)(?<!\n>)\n> ", "", text)
    return re.sub(r"(?<=[^\n|])\n *(?=[^\s|>-])(?!\d\. )", " ", text)


if __name__ == "__main__":
    output_path = Path(sys.argv[1]) if sys.argv[1:] else NOTEBOOK_PATH
    output_path.write_text(nbformat.writes(build_notebook()) + "\n", encoding="utf-8", newline="\n")
