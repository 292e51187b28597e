"""Log-odds from the `logprobs` of a server's first generated token."""

from typing import Any

from blog_monitor.models.backend import ScoringPrompt

TOP_LOGPROBS = 20  # The largest value that every server accepts.


def build_scoring_fields(prompt: ScoringPrompt) -> dict[str, Any]:
    # Some servers report probabilities after the temperature, where 0 would leave only one token.
    fields = {"max_tokens": 1, "temperature": 1}
    return fields | (
        {"logprobs": True, "top_logprobs": TOP_LOGPROBS} if prompt.chat else {"logprobs": TOP_LOGPROBS}
    )


def parse_log_odds(choice: dict[str, Any], prompt: ScoringPrompt) -> float | None:
    """An answer that is not among the top tokens gets its upper bound, the lowest listed log-probability."""
    try:
        if "content" in choice["logprobs"]:
            entries = choice["logprobs"]["content"][0]["top_logprobs"]
            pairs = [(entry["token"], entry["logprob"]) for entry in entries]
        else:  # vLLM's plain completions.
            pairs = list(choice["logprobs"]["top_logprobs"][0].items())
        # In ascending order, so that the most likely of several tokens with one spelling is used.
        logprobs = {token: float(value) for token, value in sorted(pairs, key=lambda pair: pair[1])}
    except (AttributeError, LookupError, TypeError, ValueError):
        return None
    if len(logprobs) < 2 or not {prompt.positive, prompt.negative} & logprobs.keys():
        return None
    upper_bound = min(logprobs.values())
    return logprobs.get(prompt.positive, upper_bound) - logprobs.get(prompt.negative, upper_bound)
