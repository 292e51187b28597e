"""./run bench: the speed table. ./run bench NAME [OPTIONS]: one benchmark or evaluation."""

import pkgutil
import platform
import sys
from importlib import import_module
from pathlib import Path

from benchmarks.rows import HEADER

SPEED_TABLE = ("polling", "batching", "one_post", "server_slots")


def list_benchmark_names() -> list[str]:
    directory = Path(__file__).parent
    names = (module.name for module in pkgutil.iter_modules([str(directory)]) if module.name != "__main__")
    return [name for name in names if "\ndef main(" in (directory / f"{name}.py").read_text(encoding="utf-8")]


def print_speed_table() -> None:
    print(f"{platform.platform()}, Python {platform.python_version()}\n\n{HEADER}")
    for name in SPEED_TABLE:
        try:
            print(*import_module(f"benchmarks.{name}").measure_speed(), sep="\n", flush=True)
        except SystemExit as error:
            print(f"Left out {name}: {error}", file=sys.stderr)


if len(sys.argv) == 1:
    print_speed_table()
elif sys.argv[1] in list_benchmark_names():
    sys.exit(import_module(f"benchmarks.{sys.argv[1]}").main(sys.argv[2:]))
else:
    sys.exit(f"{__doc__}\nNames: {', '.join(list_benchmark_names())}")
