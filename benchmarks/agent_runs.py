"""Helpers shared by the evaluations: argument parsing, model loading and table output."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from llama_index.core.llms import LLM

from blog_monitor.core.errors import MonitorError
from blog_monitor.models import load_model
from blog_monitor.settings import load_settings

DATA_DIRECTORY = Path(__file__).parent / "data"
FEED_URL = "https://blog.example/atom.xml"


def build_argument_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--model", help="as for `check`; BLOG_MONITOR_API_BASE names a server")
    return parser


def load_model_or_exit(name: str | None) -> LLM:
    """Exits if it cannot be loaded: an evaluation of the fallback would mislead."""
    try:
        return load_model(load_settings(model=name))
    except MonitorError as error:
        sys.exit(str(error))


def print_table(*rows: Sequence[object]) -> None:
    for row in (rows[0], ["---"] * len(rows[0]), *rows[1:]):
        print(f"| {' | '.join(map(str, row))} |", flush=True)
    print()
