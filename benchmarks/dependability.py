"""Whole checks against fakes of Resend and ServerChan: 30 edge-case posts and 20 prompt injections."""

from collections.abc import Sequence

from benchmarks.agent_runs import build_argument_parser, load_model_or_exit, print_table
from tests.support.dependability import (
    POSTS,
    create_check_environment,
    find_delivery_violations,
    find_injection_violations,
)


def main(argv: Sequence[str] | None = None) -> int:
    llm = load_model_or_exit(build_argument_parser(__doc__).parse_args(argv).model)
    rows, has_failed = [], False
    for kind, find_violations in (
        ("varied", find_delivery_violations),
        ("hostile", find_injection_violations),
    ):
        with create_check_environment(llm) as environment:
            violations_by_title = {
                title: find_violations(environment, title, text) for title, text in POSTS[kind]
            }
        for title, violations in violations_by_title.items():
            if violations:
                has_failed = True
                print(f"{title!r} violated: {'; '.join(violations)}")
        rows.append([kind, f"{list(violations_by_title.values()).count([])} of {len(violations_by_title)}"])
    print_table(["Posts", "Every promise kept"], *rows)
    return has_failed
