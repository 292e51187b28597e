"""A simulated blog with configurable feed defects. It knows the true post behind each entry."""

from dataclasses import dataclass
from email.utils import formatdate
from hashlib import sha256
from xml.sax.saxutils import escape

DAY = 86_400
START_TIME = 1_772_000_000
RECURRENCE_PERIOD = 7  # Posts until an aggregator repeats a path, or a status feed a message.

# The field that each defect makes useless for identifying a post.
DEFECTS = {
    "no guids": "guid",
    "shared guid": "guid",
    "random guids": "guid",
    "positional guids": "guid",
    "guids are links": "guid",
    "no links": "link",
    "shared link": "link",
    "shared title": "title",
    "no dates": "date",
    "shared date": "date",
    "build dates": "date",
    "no text": "text",
    "shared text": "text",
    "tracking": None,
    "oldest first": None,
    "listed twice": None,
}
# The fields whose values recur in each type of feed.
FEED_TYPES = {"blog": set(), "aggregator": {"title"}, "status": {"title", "text"}, "single entry": set()}
# The fields that each event changes in a published post.
EVENTS = {
    "retitle": {"title"},
    "rename": {"title", "link"},
    "rewrite": {"text"},
    "redate": {"date"},
    "move domain": set(),
    "move paths": {"link"},
}


def generate_words(seed, word_count=3):
    letters = "".join(chr(97 + byte % 26) for byte in sha256(str(seed).encode()).digest())
    return " ".join(letters[5 * i : 5 * i + 5] for i in range(word_count))


def render_rss(items):
    def render_element(name, value):
        value = formatdate(value) if name == "pubDate" else value
        return f"<{name}>{escape(value)}</{name}>"

    bodies = ("".join(render_element(name, value) for name, value in item.items() if value) for item in items)
    return f"<rss><channel>{''.join(f'<item>{body}</item>' for body in bodies)}</channel></rss>"


@dataclass
class Post:
    number: int
    title: str
    slug: str
    text: str
    date: float


class SimulatedBlog:
    def __init__(self, defects, feed_type="blog", window_size=5):
        self.defects = set(defects)
        self.feed_type = feed_type
        self.window_size = 1 if feed_type == "single entry" else window_size
        self.posts = []
        self.domain, self.directory = "example.com", "posts"
        self.tick_count = 0
        defective_fields = {DEFECTS[defect] for defect in defects} | FEED_TYPES[feed_type]
        self.reliable_fields = {"guid", "link", "title", "date", "text"} - defective_fields

    def has_distinct_posts(self):
        """Whether a new post differs from an edit of the previous one, even with no other entry listed."""
        if self.feed_type != "single entry":
            return self.is_identifiable_after()
        is_date_misleading = "shared date" in self.defects and "guid" not in self.reliable_fields
        has_content = bool(self.reliable_fields & {"title", "text"})
        return self.is_identifiable_after() and has_content and not is_date_misleading

    def is_identifiable_after(self, *events):
        """Whether an edited post keeps enough fields to distinguish it from a new post."""
        intact_fields = self.reliable_fields.difference(*(EVENTS[event] for event in events))
        if self.feed_type == "aggregator" and "move domain" in events:
            intact_fields -= {"link"}  # Each author has a host, so no two posts make the same move.
        if "redate" in events and not intact_fields & {"guid", "link"}:
            return False  # Indistinguishable from a recurring message.
        if "move paths" in events and "build dates" in self.defects:
            # New links and dates under the same titles look like the next issue of a column.
            return len(events) == 1 and {"guid", "title"} <= self.reliable_fields
        return len(intact_fields) >= 2

    def publish_post(self, backdate_days=0):
        number = len(self.posts)
        recurring_number = number % RECURRENCE_PERIOD
        recurring_fields = FEED_TYPES[self.feed_type]
        post = Post(
            number,
            title=generate_words(("title", recurring_number if "title" in recurring_fields else number)),
            slug=generate_words(("slug", recurring_number if self.feed_type == "aggregator" else number), 1),
            text=generate_words(("text", recurring_number if "text" in recurring_fields else number), 6),
            date=START_TIME + (7 * number - backdate_days) * DAY,
        )
        self.posts.append(post)
        return post

    def apply_event(self, event, post):
        self.tick_count += 1
        if event in ("retitle", "rename"):
            post.title = generate_words(("retitled", self.tick_count))
        if event == "rename":
            post.slug = generate_words(("renamed", self.tick_count), 1)
        if event == "rewrite":
            post.text = generate_words(("rewritten", self.tick_count), 6)
        if event == "redate":
            post.date += 3600
        if event == "move domain":
            self.domain = f"{generate_words(self.tick_count, 1)}.example"
        if event == "move paths":
            self.directory = generate_words(self.tick_count, 1)

    def fetch_feed(self, shuffler=None):
        """Return the document, and its items by post number."""
        self.tick_count += 1
        listed_posts = self.posts[-self.window_size :][:: 1 if "oldest first" in self.defects else -1]
        if shuffler:
            shuffler.shuffle(listed_posts)
        items = {post.number: self._build_item(post, index) for index, post in enumerate(listed_posts)}
        duplicates = [items[listed_posts[0].number]] if "listed twice" in self.defects else []
        return render_rss([*items.values(), *duplicates]), items

    def _build_item(self, post, index):
        def select_value(default, values_by_defect):
            return next(
                (value for defect, value in values_by_defect.items() if defect in self.defects), default
            )

        subdomain = f"{generate_words(('author', post.number), 1)}." if self.feed_type == "aggregator" else ""
        link = select_value(
            f"https://{subdomain}{self.domain}/{self.directory}/{post.slug}",
            {"no links": "", "shared link": f"https://{self.domain}/log"},
        )
        if link and "tracking" in self.defects:
            link += f"?utm_campaign={self.tick_count}"
        guids = {
            "no guids": "",
            "shared guid": "blog",
            "random guids": generate_words((self.tick_count, index), 1),
            "positional guids": f"item-{index}",
            "guids are links": link,
        }
        dates = {
            "no dates": None,
            "shared date": START_TIME - START_TIME % DAY,
            "build dates": START_TIME + self.tick_count * 60,
        }
        return {
            "guid": select_value(f"post-{post.number}", guids),
            "link": link,
            "title": select_value(post.title, {"shared title": "Weekly links"}),
            "pubDate": select_value(post.date, dates),
            "description": select_value(post.text, {"no text": "", "shared text": "Read more on the site."}),
        }
