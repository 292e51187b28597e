"""Parsers for RSS, Atom and JSON Feed."""
