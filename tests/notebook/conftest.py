import os
import subprocess
import sys

import pytest

from tests.conftest import ROOT
from tests.fakes.blog import FakeBlog
from tests.fakes.resend import FakeResend
from tests.fakes.serverchan import FakeServerChan
from tests.notebook.kernel import start_kernel


@pytest.fixture(scope="session")
def built_notebook(tmp_path_factory):
    notebook_path = tmp_path_factory.mktemp("built") / "blog_monitor_agent.ipynb"
    subprocess.run([sys.executable, ROOT / "notebook" / "build.py", notebook_path], check=True)
    return notebook_path


@pytest.fixture(scope="session")
def kernel_options(tmp_path_factory):
    """With KAGGLE_IMAGE_PYTHON, which .ci/run sets, the setup cell installs into a new layer over it."""
    if not (image_python := os.environ.get("KAGGLE_IMAGE_PYTHON")):
        return {}
    directory = tmp_path_factory.mktemp("image")
    subprocess.run(
        [image_python, "-m", "venv", "--system-site-packages", "--without-pip", directory], check=True
    )
    return {"python": str(directory / "bin" / "python"), "PIP_DRY_RUN": "0"}


@pytest.fixture(scope="module")
def shared_kernel(built_notebook, tmp_path_factory, kernel_options):
    with (
        FakeBlog() as blog,
        start_kernel(
            built_notebook, tmp_path_factory.mktemp("kernel"), blog.feed_url, **kernel_options
        ) as kernel,
    ):
        yield kernel


@pytest.fixture
def resend():
    with FakeResend() as resend:
        yield resend


@pytest.fixture
def wechat():
    with FakeServerChan() as wechat:
        yield wechat


@pytest.fixture
def secrets(resend, wechat, data_directory):
    return resend.env | wechat.env | {"BLOG_MONITOR_HOME": str(data_directory)}
