"""Watches blogs and tells you about each new post, once, by e-mail and WeChat."""

__version__ = "0.1.0"
