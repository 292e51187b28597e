import base64
import io
import json
import lzma
import re
import zipfile

import nbformat

from tests.conftest import ROOT

COMMITTED_NOTEBOOK = ROOT / "blog_monitor_agent.ipynb"
MAX_NOTEBOOK_BYTES = 700_000  # Kaggle's limit is 1 MB, and a user adds cells.


def read_contents(notebook_path):
    """Unpack the wheel, because compressors differ. WHEEL and RECORD contain the builder's version."""
    notebook = nbformat.read(notebook_path, 4)
    (cell,) = (cell for cell in notebook.cells if "wheel" in cell.metadata.get("tags", ()))
    cell.source, encoded_wheel, _ = cell.source.split('"')
    with zipfile.ZipFile(io.BytesIO(lzma.decompress(base64.b64decode(encoded_wheel)))) as wheel:
        names = (name for name in wheel.namelist() if not name.endswith(("/WHEEL", "/RECORD")))
        return {name: wheel.read(name) for name in names} | {"notebook": notebook}


def test_committed_notebook_is_current(built_notebook):
    committed_files, built_files = read_contents(COMMITTED_NOTEBOOK), read_contents(built_notebook)
    stale_names = sorted(
        name
        for name in {*committed_files, *built_files}
        if committed_files.get(name) != built_files.get(name)
    )
    assert not stale_names, "Rebuild it: .venv/bin/python notebook/build.py"


def test_notebook_meets_kaggle_requirements(built_notebook):
    nbformat.validate(nbformat.read(built_notebook, 4))
    assert built_notebook.stat().st_size < MAX_NOTEBOOK_BYTES
    metadata = json.loads((ROOT / "kernel-metadata.json").read_bytes())
    assert ROOT / metadata["code_file"] == COMMITTED_NOTEBOOK
    assert metadata["id"].partition("/")[2] == metadata["title"].lower().replace(" ", "-")
    assert metadata["is_private"] and metadata["enable_internet"]


def test_wheel_omits_web_package(built_notebook):
    names = read_contents(built_notebook)
    assert "blog_monitor/notebook.py" in names
    assert [name for name in names if name.startswith("blog_monitor/web/")] == []


def test_chinese_text_has_every_code_span_and_number(built_notebook):
    def list_terms(lines):
        return set(re.findall(r"`[^`]+`|(?<![\w.])\d+(?![\w.])", "\n".join(lines), re.ASCII))

    for cell in nbformat.read(built_notebook, 4).cells:
        if cell.cell_type == "markdown":
            lines = [line for line in cell.source.splitlines() if not line.startswith(("#", "|"))]
            chinese_lines = [line for line in lines if line.startswith(">")]
            assert chinese_lines and list_terms(lines) == list_terms(chinese_lines), cell.source
