"""Inference on an OpenAI-compatible server."""
