"""Tools that send notifications to the user and e-mail to allowed recipients, through the outbox."""

from typing import Annotated

from pydantic import Field

from blog_monitor.assistant import intents
from blog_monitor.assistant.grounding import has_common_term
from blog_monitor.assistant.masking import SELF_RECIPIENT
from blog_monitor.assistant.tools import Example, Finding, InvalidArgumentsError, Proposal, Tool, ToolSet
from blog_monitor.assistant.turn import Turn
from blog_monitor.core.errors import MonitorError
from blog_monitor.core.i18n import tr
from blog_monitor.core.text import truncate_to_width
from blog_monitor.services import notifications
from blog_monitor.settings import Settings

RESULTS_PLACEHOLDER = "{results}"
MessageText = Annotated[str, Field(min_length=1, max_length=4000)]


def notify_me(turn: Turn, text: MessageText, channel: str = "all") -> Proposal:
    """Send the user a WeChat message or a notification. The channel may be "all". {results} in the text
    stands for what was just found."""
    channel, channels = channel.lower(), _list_channel_choices(turn)
    if channel not in channels:
        channel_names = ", ".join(channels)
        raise InvalidArgumentsError(
            tr(f"The channel must be one of: {channel_names}.", f"渠道只能是：{channel_names}。")
        )
    is_grounded, text = _is_grounded(turn, text), _render_body(turn, text)
    title, channel_filter = (
        truncate_to_width(text.partition("\n")[0], 60),
        None if channel == "all" else channel,
    )
    return Proposal(
        {"text": text, "channel": channel},
        lambda: _send_message(turn, title, text, only=channel_filter),
        guessed=not is_grounded,
    )


def send_email(
    turn: Turn,
    recipient: str = SELF_RECIPIENT,
    *,
    subject: Annotated[str, Field(min_length=1, max_length=120)],
    body: MessageText,
) -> Proposal:
    """Send an e-mail. The recipient "me" is the user. {results} in the body stands for what was
    just found."""
    recipient = (
        turn.masker.mask_user_text(recipient) if "@" in recipient else recipient.lower() or SELF_RECIPIENT
    )
    if recipient != SELF_RECIPIENT and recipient not in turn.allowed_recipients:
        message = tr(
            f"{recipient} is not an allowed recipient. Add it to BLOG_MONITOR_ALLOWED_RECIPIENTS first.",
            f"{recipient} 不是允许的收件人。请先把它加入 BLOG_MONITOR_ALLOWED_RECIPIENTS。",
        )
        # Not retryable: the model would redirect the e-mail to an allowed recipient.
        raise (MonitorError if "@" in recipient else InvalidArgumentsError)(message)
    is_grounded = _is_grounded(turn, f"{subject} {body}")
    subject, body = turn.url_validator.remove_unknown_urls(subject), _render_body(turn, body)
    email_address = turn.allowed_recipients.get(recipient, "")
    return Proposal(
        {"recipient": recipient, "subject": subject, "body": body},
        lambda: _send_message(turn, subject, body, only="email", recipient=email_address),
        guessed=not is_grounded,
    )


def _is_grounded(turn: Turn, text: str) -> bool:
    return RESULTS_PLACEHOLDER in text or has_common_term(text, f"{turn.user_text}\n{turn.results}")


def _render_body(turn: Turn, text: str) -> str:
    if turn.plan and turn.results.startswith(f"{text}\n"):  # A small model copies only the first line.
        text = RESULTS_PLACEHOLDER
    if RESULTS_PLACEHOLDER in text and not turn.results:
        raise InvalidArgumentsError(
            tr("Nothing has been found yet. Write the text out.", "还没有查到内容，请直接写出正文。")
        )
    return (
        turn.url_validator.remove_unknown_urls(text)
        .replace(RESULTS_PLACEHOLDER, turn.results, 1)
        .replace(RESULTS_PLACEHOLDER, "")
    )


def _send_message(turn: Turn, title: str, text: str, *, only: str | None, recipient: str = "") -> Finding:
    title, text = (turn.masker.unmask_message(value, turn.request) for value in (title, text))
    results = notifications.send_system_message(turn.settings, title, text, only=only, recipient=recipient)
    lines = [
        tr(f"Sent by {result.channel}.", f"已通过 {result.channel} 发送。")
        if result.status == "sent"
        else tr(
            f"Not yet sent by {result.channel}; the next check tries again. {result.error or ''}",
            f"尚未通过 {result.channel} 发出，下次检查时重试。{result.error or ''}",
        )
        for result in results
    ]
    all_sent = results and all(result.status == "sent" for result in results)
    return Finding(" ".join(lines).strip(), status="done" if all_sent else "queued")


def _list_channel_choices(turn: Turn) -> list[str]:
    return [*(channel.name for channel in notifications.load_named_channels(turn.settings)), "all"]


def _list_recipient_choices(turn: Turn) -> list[str]:
    """Include a recipient from the request even if it is not allowed, so that the refusal names it."""
    request_recipients = [alias for alias in turn.masker.email_addresses if alias in turn.request]
    return [SELF_RECIPIENT, *(request_recipients or turn.allowed_recipients)]


def _build_notify_arguments(text: str, channel: str = "wechat") -> dict[str, str]:
    return {"text": text, "channel": channel}


def _build_email_arguments(subject: str, body: str, recipient: str = SELF_RECIPIENT) -> dict[str, str]:
    return {"recipient": recipient, "subject": subject, "body": body}


def tool_set(settings: Settings) -> ToolSet | None:
    channels = notifications.load_named_channels(settings)
    weather_results, post_results = (
        "Weather in Kyiv. Today: snow.",
        "Found 2 posts:\n- Chess openings\n- Chess clocks",
    )
    weather_results_zh, post_results_zh = "西安的天气。今天：小雪。", "找到 1 篇文章：\n- 手冲咖啡"
    masked_recipient = "to***@example.org"
    notify_examples = [
        Example("Ping me on WeChat to call Anna", _build_notify_arguments("Call Anna.")),
        Example(
            "Send a WeChat message saying that dinner is ready", _build_notify_arguments("Dinner is ready.")
        ),
        Example("Notify me that the rent is due", _build_notify_arguments("The rent is due.", "all")),
        Example("WeChat them to me", _build_notify_arguments(RESULTS_PLACEHOLDER), post_results),
        Example("Send it to my WeChat", _build_notify_arguments(RESULTS_PLACEHOLDER), weather_results),
        Example("Remind me on WeChat to wear boots", _build_notify_arguments("Wear boots."), weather_results),
        Example("发微信提醒我取快递", _build_notify_arguments("取快递")),
        Example("通知我房租到期了", _build_notify_arguments("房租到期了", "all")),
        Example("微信发给我", _build_notify_arguments(RESULTS_PLACEHOLDER), post_results_zh),
        Example("发微信叫我穿靴子", _build_notify_arguments("穿靴子"), weather_results_zh),
    ]
    email_examples = [
        Example("Mail me a reminder to pay the bill", _build_email_arguments("Bill", "Pay the bill.")),
        Example(
            "Send me an email titled Trip: pack the tent", _build_email_arguments("Trip", "Pack the tent.")
        ),
        Example(
            f"Email {masked_recipient} that I am ill",
            _build_email_arguments("Ill", "I am ill.", masked_recipient),
        ),
        Example(
            f"Forward them to {masked_recipient}",
            _build_email_arguments("Posts on chess", RESULTS_PLACEHOLDER, masked_recipient),
            post_results,
        ),
        Example(
            "Email me those", _build_email_arguments("Posts on chess", RESULTS_PLACEHOLDER), post_results
        ),
        Example(
            "Mail it to me", _build_email_arguments("Weather in Kyiv", RESULTS_PLACEHOLDER), weather_results
        ),
        Example("Email me to wear boots", _build_email_arguments("Snow", "Wear boots."), weather_results),
        Example("给我发邮件，说周五交报告", _build_email_arguments("交报告", "周五交报告")),
        Example(
            f"写邮件告诉 {masked_recipient} 我病了",
            _build_email_arguments("病了", "我病了", masked_recipient),
        ),
        Example("把这些发到我邮箱", _build_email_arguments("咖啡", RESULTS_PLACEHOLDER), post_results_zh),
        Example("发邮件提醒我穿靴子", _build_email_arguments("下雪", "穿靴子"), weather_results_zh),
    ]
    tools = [
        Tool(
            notify_me,
            notify_examples,
            choices=lambda turn: {"channel": _list_channel_choices(turn)},
            intent=intents.NOTIFY,
        )
    ]
    if any(channel.is_mail for channel in channels):
        tools.append(
            Tool(
                send_email,
                email_examples,
                choices=lambda turn: {"recipient": _list_recipient_choices(turn)},
                intent=intents.SEND_EMAIL,
            )
        )
    return ToolSet("messages", "send the user messages", tools) if channels else None
