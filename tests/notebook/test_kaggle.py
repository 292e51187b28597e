"""Secret caching and saved runs, in a real kernel with fakes of Kaggle's services."""

import json

import pytest

from tests.fakes.blog import FakeBlog
from tests.fakes.kaggle import FakeKaggle
from tests.notebook.kernel import start_kernel

RESET_ENVIRONMENT = """
import os
for name in [name for name in os.environ if name.startswith("KAGGLE_")]:
    del os.environ[name]
"""


@pytest.fixture
def kernel(shared_kernel, secrets, blog):
    blog.publish("One")
    secrets |= {
        "BLOG_MONITOR_FEEDS": blog.feed_url,
        "BLOG_MONITOR_MODEL": "none",
        "BLOG_MONITOR_DATASET": "none",
    }
    shared_kernel.set_secrets(secrets)
    pop_requested_labels(shared_kernel)
    yield shared_kernel
    shared_kernel.run(RESET_ENVIRONMENT)


@pytest.fixture
def batch_kernel(kernel):
    kernel.run("import os; os.environ['KAGGLE_KERNEL_RUN_TYPE'] = 'Batch'")
    return kernel


def pop_requested_labels(kernel):
    source = "import json, kaggle_secrets as k; print(json.dumps(k.requested_labels))"
    return json.loads(kernel.run(f"{source}; k.requested_labels.clear()"))


def connect_fake_kaggle(kernel, kaggle, run_type):
    kernel.run(
        "import os, kaggle_secrets; from kagglesdk import kaggle_env\n"
        f"kaggle_env._env_to_endpoint[kaggle_env.KaggleEnv.PROD] = {kaggle.url!r}\n"
        f"os.environ.update(KAGGLE_KERNEL_RUN_TYPE={run_type!r}, KAGGLE_API_TOKEN='KGAT_fake')"
    )


def remove_channels(secrets):
    return {label: value for label, value in secrets.items() if label.startswith("BLOG_MONITOR_")}


def test_secrets_are_cached_until_settings_cell_reruns(kernel):
    kernel.run_all()
    labels = pop_requested_labels(kernel)
    assert "WECHAT_API_KEY" in labels and len(labels) == len(set(labels))
    kernel.run("await main(); await command('status'); await main()")
    assert pop_requested_labels(kernel) == []
    kernel.run_all()
    assert pop_requested_labels(kernel) == labels


@pytest.mark.parametrize("skip_main", [True, False])
def test_missing_channel_rereads_channel_secrets(kernel, secrets, resend, skip_main):
    kernel.set_secrets(remove_channels(secrets))
    kernel.run_all(skip_main=skip_main)
    kernel.set_secrets(secrets), pop_requested_labels(kernel)
    kernel.run("await main()")
    assert len(resend.mails) == 1
    assert "BLOG_MONITOR_FEEDS" not in pop_requested_labels(kernel)


@pytest.mark.parametrize(
    "source", ["await main()", "await command('test-notify')", "send_email_notification('Test', '')"]
)
def test_rejected_key_is_reread(kernel, secrets, resend, source):
    kernel.set_secrets(secrets | {"EMAIL_API_KEY": "re_revoked"})
    kernel.run_all(skip_main=True), kernel.run(source)
    assert not resend.mails
    kernel.set_secrets(secrets)
    kernel.run(source)
    assert len(resend.mails) == 1


@pytest.mark.parametrize("invalid_secret", [{"TARGET_EMAIL": ""}, {"BLOG_MONITOR_BUDGET": "many"}])
def test_invalid_secret_is_reread(kernel, secrets, resend, invalid_secret):
    kernel.set_secrets(secrets | invalid_secret)
    kernel.run_all()
    kernel.set_secrets(secrets)
    kernel.run("await main()")
    assert len(resend.mails) == 1


def test_saved_run_fails_on_invalid_setting(batch_kernel, secrets):
    batch_kernel.run_all(skip_main=True)
    assert "en / zh" in batch_kernel.run("language = 'x'; await main()", expect_error=True)


@pytest.mark.parametrize("source", ["await main()", "await command('check')"])
def test_saved_run_fails_on_delivery_error(batch_kernel, resend, wechat, source):
    wechat.script = ["bad_key"]
    batch_kernel.run_all(skip_main=True)
    assert "wechat:" in batch_kernel.run(source, expect_error=True)
    assert len(resend.mails) == 1


def test_saved_run_fails_without_channel(batch_kernel, secrets):
    batch_kernel.set_secrets(remove_channels(secrets))
    batch_kernel.run_all(skip_main=True)
    assert "no channel is configured" in batch_kernel.run("await main()", expect_error=True)


def test_saved_run_fails_only_if_every_feed_fails(batch_kernel, secrets, blog, resend):
    broken_url = f"{blog.url}/missing"
    batch_kernel.set_secrets(secrets | {"BLOG_MONITOR_FEEDS": broken_url})
    batch_kernel.run_all(skip_main=True)
    assert "No feed could be checked" in batch_kernel.run("await main()", expect_error=True)
    batch_kernel.set_secrets(secrets | {"BLOG_MONITOR_FEEDS": f"{broken_url}, {blog.feed_url}"})
    assert "404" in batch_kernel.run_all() and len(resend.mails) == 1


def test_saved_run_succeeds_with_held_digest(batch_kernel, secrets, resend):
    batch_kernel.set_secrets(secrets | {"BLOG_MONITOR_DIGEST": "08:00"})
    assert "held until" in batch_kernel.run_all() and not resend.mails


def test_unavailable_dataset_stops_saved_run_but_not_editor(kernel, secrets, resend):
    kernel.set_secrets(secrets | {"BLOG_MONITOR_DATASET": ""})
    with FakeKaggle() as kaggle:
        kaggle.failures = {"GetDataset": [401, 401]}
        connect_fake_kaggle(kernel, kaggle, "Batch")
        kernel.run_all(skip_main=True)
        assert "Nothing was sent" in kernel.run("await main()", expect_error=True) and not resend.mails
        connect_fake_kaggle(kernel, kaggle, "Interactive")
        assert "local state" in kernel.run("await main()") and len(resend.mails) == 1


def test_three_saved_runs_notify_each_post_once(built_notebook, tmp_path, secrets, wechat, kernel_options):
    outputs = []
    with FakeBlog() as blog, FakeKaggle() as kaggle:
        for index, titles in enumerate([["One"], ["Two", "Three"], ["Four"]]):
            for title in titles:
                blog.publish(title)
            (directory := tmp_path / f"run-{index}").mkdir()
            with start_kernel(built_notebook, directory, blog.feed_url, **kernel_options) as kernel:
                kernel.set_secrets(
                    secrets | {"BLOG_MONITOR_HOME": str(directory / "data"), "BLOG_MONITOR_MODEL": "none"}
                )
                # A version pushed from a terminal, with rate-limited secrets.
                connect_fake_kaggle(kernel, kaggle, "Batch")
                kernel.run(f"kaggle_secrets.rate_limit = 12; os.environ['KAGGLE_URL_BASE'] = {kaggle.url!r}")
                outputs.append(kernel.run_all())
    assert [message["short"] for message in wechat.messages] == ["One", "Three / Two", "Four"]
    assert [output.count("someone/blog-monitor-state") for output in outputs] == [1, 0, 0]
    assert kaggle.is_private
