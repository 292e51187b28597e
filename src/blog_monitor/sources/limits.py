"""Parser limits. A feed or page that exceeds one is rejected."""

from blog_monitor.core.errors import FeedError
from blog_monitor.core.i18n import tr
from blog_monitor.net.limits import MEGABYTE

MAX_PAGE_BYTES = 5 * MEGABYTE
MAX_TAG_SOUP_BYTES = 5 * MEGABYTE
MAX_BYTES_WITH_ENTITIES = MEGABYTE  # libxml2 allows entity expansion by a factor of five.
MAX_NODES = 1_500_000  # XML elements and attributes, or JSON values. Bounds the parser's memory.
MAX_ENTRIES = 100_000
MAX_REPAIRS = 500_000


def build_complexity_error() -> FeedError:
    return FeedError(
        tr(
            "It is nested too deeply, or has too many parts or entities, to be read. Tell its author.",
            "内容嵌套过深，或元素、实体过多，无法安全读取。请告知其作者。",
        )
    )
