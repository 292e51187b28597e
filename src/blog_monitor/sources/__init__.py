"""From a URL to entries: discovery, polling, parsing and classification of feeds and pages."""
