"""A real kernel with fake Kaggle secrets, in which the package is importable only from the notebook."""

import os
import sys
from contextlib import contextmanager

import nbformat
from nbclient import NotebookClient

from tests.conftest import ROOT, SETTING_PREFIXES

HIDE_PACKAGE_SOURCE = """
import os, sys
sys.path[:] = [entry for entry in sys.path if not os.path.isdir(os.path.join(entry, "blog_monitor"))]
"""
_LAUNCH_SOURCE = f"""
import sys
sys.path.append({str(ROOT)!r})
from tests.fakes.kaggle import build_secrets_module
sys.path.pop()
sys.modules["kaggle_secrets"] = build_secrets_module({{}})
{HIDE_PACKAGE_SOURCE}
from ipykernel.kernelapp import launch_new_instance
launch_new_instance()
"""


def build_environment(feed_url):
    """`feed_url` replaces the notebook's example feed, and PIP_DRY_RUN prevents any installation."""
    inherited_variables = {
        name: value for name, value in os.environ.items() if not name.startswith(SETTING_PREFIXES)
    }
    return inherited_variables | {"BLOG_MONITOR_FEEDS": feed_url, "PIP_DRY_RUN": "1", "LANG": "C.UTF-8"}


class Kernel:
    def __init__(self, client):
        self.client = client
        self.sources = [cell.source for cell in client.nb.cells if cell.cell_type == "code"]

    def run(self, source, *, expect_error=False):
        """Execute `source` in a new cell, and return its output as plain text."""
        self.client.nb.cells.append(cell := nbformat.v4.new_code_cell(source))
        self.client.execute_cell(cell, len(self.client.nb.cells) - 1)
        text = "\n".join(
            output.get("text")
            or "\n".join(output.get("traceback", ()))
            or output.get("data", {}).get("text/plain", "")
            for output in cell.outputs
        )
        assert any(output.output_type == "error" for output in cell.outputs) == expect_error, text
        return text

    def run_all(self, *, skip_main=False):
        sources = [source for source in self.sources if not (skip_main and source == "await main()")]
        return "\n".join(filter(None, map(self.run, sources)))

    def list_html_outputs(self):
        outputs = (output for cell in self.client.nb.cells for output in cell.get("outputs", ()))
        return [output.data["text/html"] for output in outputs if "text/html" in output.get("data", {})]

    def edit_cell(self, old_text, new_text):
        (source,) = (source for source in self.sources if old_text in source and "WHEEL" not in source)
        return self.run(source.replace(old_text, new_text))

    def set_secrets(self, secrets):
        self.run(f"import kaggle_secrets as k; k.secrets.clear(); k.secrets.update({secrets!r})")
        self.client.nb.cells.pop()

    def serialize_notebook(self):
        return nbformat.writes(self.client.nb)


@contextmanager
def start_kernel(notebook_path, directory, feed_url, python=sys.executable, **variables):
    client = NotebookClient(
        nbformat.read(notebook_path, 4), timeout=600, allow_errors=True, record_timing=False
    )
    client.km = client.create_kernel_manager()
    client.km.kernel_spec.argv = [python, "-c", _LAUNCH_SOURCE, "-f", "{connection_file}"]
    with client.setup_kernel(cwd=str(directory), env=build_environment(feed_url) | variables):
        client.reset_execution_trackers()
        yield Kernel(client)
