"""The format-independent content of a message, and the search for how many notifications fit in it."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import TYPE_CHECKING

from blog_monitor.core import i18n
from blog_monitor.core.i18n import Language, detect_language, tr
from blog_monitor.core.records import Notification
from blog_monitor.core.text import format_multiline, format_single_line, sanitize_link, truncate_text
from blog_monitor.delivery.channel import Draft, Letter, Payload

if TYPE_CHECKING:
    from blog_monitor.delivery.layout import Layout

MAX_BLOG_NAME_LENGTH = 100
MAX_TITLE_LENGTH = 1000
MAX_SUMMARY_LENGTH = 2000
MAX_LINK_LENGTH = 8000
MAX_BODY_LENGTH = 100_000
_LANGUAGE_SAMPLE_SIZE = 50
_MAX_COUNTED_TAGS = 6
_PREFERRED_SUBJECT_LENGTH = 110  # Further titles are added only up to this length.
_SHORT_SUBJECT_LENGTH = 40


@dataclass(frozen=True)
class MessageItem:
    """A notification prepared for display. Any field except `title` may be empty."""

    is_note: bool
    blog: str
    title: str
    translated_title: str
    link: str
    label: str  # The origin of `body`: the model or the post's author.
    body: str
    number: str = ""  # "#12", which `like`, `dislike` and `why` accept.
    mark: str = ""  # Set if the post was sent unfiltered.
    tag: str = ""
    like_url: str = ""
    dislike_url: str = ""

    @property
    def headline(self) -> str:
        return self.translated_title or self.title


@dataclass(frozen=True)
class Message:
    entries: Sequence[MessageItem]
    footer: Sequence[str]
    language: Language
    digest: bool
    layout: "Layout"  # Refers to `entries` by index.
    skipped_items: Sequence[MessageItem] = ()
    skipped_count: int = 0  # Includes `skipped_items`.
    overview: str = ""  # Written by the model.
    remaining_count: int = 0  # Notifications that follow in later messages.

    @property
    def heading(self) -> str:
        """The item counts; empty for a single item outside a digest."""
        if len(self.entries) == 1 and not self.digest:
            return ""
        return (tr("Digest: ", "博客汇总：", self.language) if self.digest else "") + self._format_counts()

    @property
    def tag_summary(self) -> str:
        """The post counts by tag, or by feed if no post has a tag; empty for a short message."""
        posts = [item for item in self.entries if not item.is_note]
        has_tags = any(item.tag for item in posts)
        names = [item.tag if has_tags else item.blog for item in posts]
        spellings = {name.casefold(): name for name in reversed(names)}
        counts = Counter(spellings[name.casefold()] for name in names if name).most_common(_MAX_COUNTED_TAGS)
        if other_count := len(posts) - sum(count for _, count in counts):
            counts.append((tr("Other", "其他", self.language), other_count))
        if not self.layout.sections or len(counts) == 1:
            return ""
        return " · ".join(f"{name}\u00a0{count}" for name, count in counts)

    @property
    def headlines(self) -> list[str]:
        """The titles of the featured stories, or else of the system messages."""
        items = [self.entries[story[0]] for story in self.layout.featured] or self.entries
        return [item.headline for item in items]

    def subject(self, limit: int) -> str:
        first_item = self.entries[0]
        if first_item.is_note and len(self.entries) == 1:
            return truncate_text(first_item.title, limit)
        if not self.heading:
            blog = truncate_text(
                first_item.blog, max(1, limit // 3)
            )  # Reserves most of `limit` for the title.
            prefix = tr(f"{blog or 'New post'}: ", f"{blog or '博客'}更新咯：", self.language)
            return truncate_text(prefix + first_item.title, limit)
        first_headline, *other_headlines = self.headlines
        text = (
            f"{self.heading if limit > _SHORT_SUBJECT_LENGTH else self._format_counts()} · {first_headline}"
        )
        for headline in other_headlines[:2]:
            if len(text) + len(headline) + 3 <= min(limit, _PREFERRED_SUBJECT_LENGTH):
                text += f" · {headline}"
        return truncate_text(text, limit)

    def _format_counts(self) -> str:
        note_count = sum(item.is_note for item in self.entries)
        post_count = len(self.entries) - note_count
        parts = []
        if post_count:
            parts.append(
                tr(i18n.format_count(post_count, "new post"), f"{post_count} 篇新文章", self.language)
            )
        if note_count:
            parts.append(tr(i18n.format_count(note_count, "note"), f"{note_count} 条提醒", self.language))
        return tr(", ", "，", self.language).join(parts)


def draft(letter: Letter, render: Callable[[Message], Payload], fits: Callable[[Payload], bool]) -> Draft:
    """Render the longest prefix of `letter.notices` that `fits`. The cost depends only on that prefix."""
    from blog_monitor.delivery.layout import build_layout

    language = letter.language or detect_message_language(letter.notices)
    total_count = len(letter.notices)
    skipped_items = [_build_item(post, language, MAX_BODY_LENGTH) for post in letter.skipped_posts]

    @cache
    def get_item(index: int, max_length: int) -> MessageItem:
        return _build_item(letter.notices[index], language, max_length)

    @cache
    def render_payload(item_count: int, max_length: int, with_extras: bool, with_link: bool) -> Payload:
        notifications, overview = letter.notices[:item_count], letter.overview
        # An overview may describe only posts that this message contains.
        has_overview = (
            with_extras and overview and overview.post_ids <= {item.post_id for item in notifications}
        )
        entries = [get_item(index, max_length) for index in range(item_count)]
        message = Message(
            entries=entries if with_link else [replace(entries[0], link=""), *entries[1:]],
            footer=_build_footer(total_count - item_count, letter.skipped, language),
            language=language,
            digest=letter.digest,
            layout=build_layout(notifications),
            skipped_items=skipped_items if with_extras else (),
            skipped_count=letter.skipped,
            overview=format_single_line(overview.text) if overview and has_overview else "",
            remaining_count=total_count - item_count,
        )
        return render(message)

    max_length = MAX_BODY_LENGTH
    with_extras = fits(render_payload(1, max_length, True, True))
    # In a small message the text is shortened first. The link is dropped only if it cannot fit.
    with_link = with_extras or fits(render_payload(1, 1, False, True))
    while max_length > 1 and not fits(render_payload(1, max_length, with_extras, with_link)):
        max_length = max_length * 3 // 4

    def is_too_large(item_count: int) -> bool:
        return not fits(render_payload(item_count, max_length, with_extras, with_link))

    count = 1
    if max_length == MAX_BODY_LENGTH:
        while count < total_count and not is_too_large(doubled_count := min(2 * count, total_count)):
            count = doubled_count
        count += bisect_left(range(count + 1, min(2 * count, total_count)), True, key=is_too_large)
    return Draft(render_payload(count, max_length, with_extras, with_link), count)


def detect_message_language(notifications: Sequence[Notification]) -> Language:
    """Return the majority language. A translated title takes precedence over the post's own text."""
    languages = [
        detect_language(item.translated_title or f"{item.title[:200]} {item.summary[:200]}")
        for item in notifications[:_LANGUAGE_SAMPLE_SIZE]
    ]
    return "zh" if 2 * languages.count("zh") >= len(languages) else "en"


def _build_item(notification: Notification, language: Language, max_length: int) -> MessageItem:
    def prepare_link(url: str, limit: int) -> str:
        link = sanitize_link(url)
        return link if len(link) <= min(limit, MAX_LINK_LENGTH) else ""  # A truncated link is useless.

    title = format_single_line(notification.title, min(max_length, MAX_TITLE_LENGTH))
    translated_title = format_single_line(notification.translated_title, min(max_length, MAX_TITLE_LENGTH))
    if notification.kind == "note":
        label, body = "", format_multiline(notification.summary, max_length)
    else:
        is_generated = notification.summary_kind == "model"
        label = tr("AI summary", "AI 摘要", language) if is_generated else tr("Excerpt", "原文摘录", language)
        body = format_single_line(notification.summary, min(max_length, MAX_SUMMARY_LENGTH))
    return MessageItem(
        is_note=notification.kind == "note",
        blog=format_single_line(notification.blog, min(max_length, MAX_BLOG_NAME_LENGTH)),
        title=title or tr("(untitled)", "（无标题）", language),
        translated_title=translated_title if translated_title != title else "",
        link=prepare_link(notification.link, MAX_LINK_LENGTH),
        label=label if body else "",
        body=body,
        number=f"#{notification.post_id}" if notification.post_id else "",
        mark=tr("unfiltered", "未经筛选", language) if notification.unfiltered else "",
        tag=format_single_line(next(iter(notification.tags), ""), MAX_BLOG_NAME_LENGTH),
        like_url=prepare_link(notification.like_url, max_length),
        dislike_url=prepare_link(notification.dislike_url, max_length),
    )


def _build_footer(remaining_count: int, skipped_count: int, language: Language) -> list[str]:
    lines = []
    if remaining_count:
        lines.append(
            tr(f"{remaining_count} more to follow.", f"还有 {remaining_count} 条，随后发送。", language)
        )
    if skipped_count:
        skipped_posts = i18n.format_count(skipped_count, "post")
        lines.append(tr(f"{skipped_posts} skipped.", f"另有 {skipped_count} 篇文章已跳过。", language))
    return lines
