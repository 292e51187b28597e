"""Constrained decoding in this process, on torch and transformers."""
