"""Notification delivery: the outbox, the schedule, renderers and channels."""
