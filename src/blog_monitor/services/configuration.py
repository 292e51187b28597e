"""Writes settings to the .env file in the data directory."""

from collections.abc import Mapping
from pathlib import Path

from dotenv import set_key

from blog_monitor.settings import Settings
from blog_monitor.store.database import translate_storage_errors


def save_variables(settings: Settings, variables: Mapping[str, str]) -> Path:
    """Add or replace `variables`, and return the file's path."""
    env_path = settings.data_directory / ".env"
    with translate_storage_errors(env_path):
        env_path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        env_path.touch(mode=0o600)
        for name, value in variables.items():
            set_key(env_path, name, value, encoding="utf-8")
    return env_path
