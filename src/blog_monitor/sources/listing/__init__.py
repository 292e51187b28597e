"""Reads the list of posts on an HTML page that has no feed. docs/pages.md gives the rules."""
