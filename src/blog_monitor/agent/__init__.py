"""The agent that decides on one post, and the runtime shared by all agents (runner.py, formatter.py)."""
