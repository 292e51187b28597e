"""An in-process fake of the ddgs client, which has no base URL option."""

from unittest.mock import patch

from ddgs.exceptions import DDGSException


class FakeSearch:
    """`pages` maps a keyword to the results of queries that contain it. `script` queues exceptions."""

    def __init__(self, pages=None):
        self.pages = pages or {}
        self.queries = []
        self.script = []
        self._patch = patch("ddgs.DDGS", lambda timeout=5, proxy=None: self)

    def text(self, query, max_results=10, region="us-en"):
        self.queries.append(query)
        if self.script:
            raise self.script.pop(0)
        results = [
            page for keyword, pages in self.pages.items() if keyword in query.casefold() for page in pages
        ]
        if not results:
            raise DDGSException("No results found.")
        return results[:max_results]

    def __enter__(self):
        self._patch.start()
        return self

    def __exit__(self, *exc_info):
        self._patch.stop()
