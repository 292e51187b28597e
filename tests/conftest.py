import os
import signal
from pathlib import Path

import pytest
from hypothesis import settings

from blog_monitor.core import i18n
from tests.fakes.blog import FakeBlog
from tests.fakes.resend import FakeResend
from tests.fakes.serverchan import FakeServerChan
from tests.support.user import User

ROOT = Path(__file__).parent.parent
SETTING_PREFIXES = (
    *("BLOG_MONITOR_", "EMAIL_", "TARGET_EMAIL", "WECHAT_", "RESEND_", "SERVERCHAN_"),
    *("SMTP_", "APPRISE_", "HUE_", "KAGGLE_", "LC_"),
)

# A background job ignores Ctrl-C, and the commands that tests start would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def data_directory(tmp_path, monkeypatch):
    """Every test gets its own state, an empty working directory and none of the developer's settings."""
    for name in list(os.environ):
        if name.startswith(SETTING_PREFIXES):
            monkeypatch.delenv(name)
    monkeypatch.setenv("BLOG_MONITOR_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("BLOG_MONITOR_MODEL", "none")
    monkeypatch.setenv("LANG", "C.UTF-8")
    monkeypatch.chdir(tmp_path)
    i18n.set_language("en")
    return tmp_path / "home"


@pytest.fixture
def blog():
    with FakeBlog() as blog:
        yield blog


@pytest.fixture(scope="session")
def corpora():
    directory = ROOT.parent / "shared" / "corpora"
    if not directory.is_dir():
        pytest.skip("the public corpora are not in ../shared/corpora")
    return directory


@pytest.fixture
def user(blog, monkeypatch, capsys):
    """A user with a fake blog, and both channels configured."""
    with FakeResend() as resend, FakeServerChan() as wechat:
        for name, value in (resend.env | wechat.env).items():
            monkeypatch.setenv(name, value)
        yield User(blog, resend, wechat, monkeypatch, capsys)
