"""Renders a message as plain text."""

from blog_monitor.delivery.message import Message
from blog_monitor.delivery.renderers.templates import render_template


def render_text(message: Message) -> str:
    return render_template("message.txt.jinja", message)
