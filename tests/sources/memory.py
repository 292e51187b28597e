"""Runs one feed through the real parser and classifier, with an in-memory store."""

from blog_monitor.core.entries import StoredEntry
from blog_monitor.sources.classification import classify_entries
from blog_monitor.sources.feed.parser import parse_feed

NOW = 1_800_000_000


class InMemoryMonitor:
    def __init__(self):
        self.stored_entries = {}
        self.check_count = 0
        self.evidence = {}

    def check_feed(self, xml):
        """Return the entries to announce."""
        entries = parse_feed(xml.encode(), "https://example.com/feed").entries
        now = NOW + self.check_count
        result = classify_entries(
            entries, list(self.stored_entries.values()), is_first_check=not self.check_count, now=now
        )
        assert result.evidence.keys() == {*result.old, *(entry for _, entry in result.edited)}
        for post_id, entry in [*result.edited, *enumerate(result.old + result.new, len(self.stored_entries))]:
            seen_at = self.stored_entries[post_id].seen_at if post_id in self.stored_entries else now
            self.stored_entries[post_id] = StoredEntry(
                post_id, entry.guid, entry.link, entry.title, entry.published, entry.text_hash, seen_at
            )
        self.check_count += 1
        self.evidence = result.evidence
        return result.new
