"""Relevance of posts to the user's interests."""
