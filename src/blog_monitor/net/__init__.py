"""HTTP clients: downloads with size and time limits, proxy support and SSRF protection."""
