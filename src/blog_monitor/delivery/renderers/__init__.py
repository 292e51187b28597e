"""Renders a message as HTML, Markdown or plain text."""
