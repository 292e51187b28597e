"""Recognizes English and Chinese text that says nothing about a post: greetings, credits, feed footers."""

import re

_URL = r"(?:https?://|www\.)[!-~]++"
_AUDIENCE = r"(?:all|there|every(?:one|body)|folks|friends|guys|readers|team|world|again|y'all)"
_GREETING = (
    rf"(?:hi|hello|hey|howdy|greetings|good (?:morning|afternoon|evening))(?:,? {_AUDIENCE})?(?:[,.!:]++|$)"
    r"|dear(?: [\w'’.-]++){1,3}(?:[,!:]|$)"
    r"|(?:hi|hello|hey)(?: [\w'’.-]++){1,3}[,!:]?$"
    r"|welcome(?: back)?(?:[.!]|,? (?:back )?to (?:another|this week's|this week’s|my|our) [^.!?]{1,60}[.!])"
    r"|happy (?:\w+day|new year)(?:,? \w+)?[.!]"
    r"|(?:哈喽|嗨|hi|hello)?[，, ]*+(?:大家|各位\w{0,5}?|朋友们|小伙伴们|你们?|您)"
    r"(?:早上|晚上|下午)?好[呀啊]?"
    r"(?:[，,！!。~～ ]++|$)(?:(?:我是|这里是)[^，。！,!]{1,16}(?:[，。！,!~～]|$))?"
    r"|(?:亲爱|尊敬)的\w{1,10}[：:，,！!]"
)
_LEADING_BOILERPLATE = re.compile(
    rf"(?:(?:{_GREETING}|arXiv:\S++ Announce Type: \S++"
    r"|(?:abstract|summary|synopsis|tl;?dr|摘要|导读|简介) ?[:：])"
    r" ?)++",
    re.I,
)
# Case-sensitive, because "you can read more" is prose.
_TRAILING_BOILERPLATE = re.compile(
    r"(?:The (?:post|article) .{1,400}? (?:appeared first|first appeared) on .*"
    r"|(?:Continue [Rr]eading|Read (?:[Mm]ore|the (?:full|rest|whole|entire)))\b(?:.{0,300}[»→>›]|.{0,20})"
    r"|Continue reading\b.*|(?<=[.!?。！？] )Comments"
    r"|submitted by /?u/.*|\[(?:link|comments|[Rr]ead [Mm]ore|more)\].{0,30}"
    r"|(?<![\u4e00-\u9fff])[\[【（(]?(?:点击|点此)?(?:阅读全文|阅读更多|阅读原文|继续阅读|查看全文|查看原文|展开全文)"
    r"(?![\u4e00-\u9fff，]).{0,80}|(?:阅读全文|查看全文)[ »>→]*+|#欢迎关注.*|[¶↩]\ufe0e?)$"
)
_IMAGE_LABEL = re.compile(r"(?:此主题相关图片如下|点击(?:图片)?查看大图)：?")
_BOILERPLATE_BLOCK = re.compile(
    "|".join(
        (
            # Link aggregators: labeled URLs and counters.
            rf"(?:[^:：.。]{{1,30}}[:：] ?)?{_URL}",
            r"(?:# ?)?(?:points|comments|score|votes|replies|评论|回复|点赞|阅读)数?[:：] ?\d++",
            r"(?:\d++ (?:points?|comments?|posts?|participants?|replies|min(?:ute)?s? read)\b[ |,·-]*+)++"
            r"(?:by \S++.{0,60})?",
            r"(?:comments?|discussion|discuss|link|permalink|source|share(?: this)?|(?:table of )?contents"
            r"|advertisement|subscribe(?: now)?|read full topic|no description|评论|目录|广告|更多)\W*+",
            # Credits, bylines and metadata.
            r"\(?(?:(?:cover|header|featured) )?(?:photo(?:graph)?|image|picture|illustration|screenshot)s?"
            r"(?: (?:credits?|source))?"
            r"(?:(?: ?[:©]| (?:by|via|courtesy)\b).{0,150}| from \S++)",
            r"(?:credits?|source|via|authors?|tags?|categor(?:y|ies)|filed under|date|reading time)"
            r" ?:.{0,80}",
            r"(?:fig(?:ure|\.) ?\d++[.:]|图 ?\d++[.:： ]).{0,150}|(?:©|copyright ©?\d).{0,150}|[▲△↑].{0,80}",
            r"(?:(?:posted|written) )?by (?-i:[A-Z])[\w.'-]*+(?: (?:and|(?-i:[A-Z])[\w.'-]*+)){0,5}"
            r"(?:,? (?:in|on) [^,]{1,30}, [\d-]{4,10})?\.?",
            r"(?:posted (?:by|in)|this entry was posted) .{0,150}",
            r"(?:posted|published) on .{0,20}\d{4}\.?",
            r"[—–] ?@\w++",
            r"[（(]?(?:本文)?(?:题图|头图|封面图?|配图|图片?|摄影|图源"
            r"|作者|编辑|责编|责任编辑|译者|编译|整理|出品|来源|文"
            r"|标签|分类|发布时间|原文(?:链接|地址)?|本文(?:链接|地址))(?:来源)?"
            r" ?(?:[:：/|｜丨]|来自).{0,80}",
            # Footers and syndication notices.
            r"(?:this (?:post|article|story) )?(?:was )?(?:originally (?:published|posted|appeared)"
            r"|cross-?posted)"
            r" (?:at|on|in|from) .{0,100}",
            r".{1,300} was originally published in .{1,100} on medium.*",
            r"(?:full )?(?:transcript|show notes)(?: and (?:transcript|show notes))? at \S++",
            r"your browser does(?: not|n.t) support .{0,80}|thanks for reading\b.{0,150}",
            r"本文(?:首发|最初发表|原载|转载?自|同步).{0,100}|版权声明.*",
            r"(?:点击上方|欢迎关注|扫码关注|该渲染由|您?你?的浏览器不支持).{0,150}|.{0,30}转载请注明.{0,100}",
        )
    ),
    re.I,
)


def remove_boilerplate(text: str, title: str) -> str:
    """Return the single-line `text` without greetings and footers, or "" if it is all boilerplate."""
    if greeting := _LEADING_BOILERPLATE.match(text):
        text = text[greeting.end() :]
    # The footer of Chinese WordPress sites. Without the title, the phrase is ordinary prose.
    text = text.partition(f"{title}最先出现在")[0].partition(f"{title} 最先出现在")[0]
    text = _TRAILING_BOILERPLATE.sub("", _IMAGE_LABEL.sub("", text)).strip()
    return "" if _BOILERPLATE_BLOCK.fullmatch(text) else text
