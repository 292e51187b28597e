import logging

from blog_monitor.settings import load_settings


def log_handled_error(message):
    try:
        raise ValueError(message)
    except ValueError:
        logging.getLogger("blog_monitor.sources").debug("Request failed", exc_info=True)


def test_debug_log_redacts_the_traceback(capsys, monkeypatch):
    monkeypatch.setenv("BLOG_MONITOR_API_KEY", "sk-logged-by-accident")
    api_key = load_settings(log_level="debug").api_key
    log_handled_error(f"{api_key} at https://blog.example/feed?token=sesame")
    stderr = capsys.readouterr().err
    assert "Traceback" in stderr and "ValueError: *** at https://blog.example/feed?token=***" in stderr


def test_default_level_logs_no_handled_error(capsys):
    load_settings()
    log_handled_error("timeout")
    assert capsys.readouterr().err == ""


def test_invalid_level_names_the_setting(user):
    user.set_variables(BLOG_MONITOR_LOG_LEVEL="loud")
    result = user.run_command("status")
    assert result.exit_code == 2 and "BLOG_MONITOR_LOG_LEVEL cannot be 'loud'" in result.stderr
