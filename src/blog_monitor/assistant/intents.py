"""The words that a request must contain for an action or an argument, in English and Chinese."""

from blog_monitor.assistant.grounding import Intent

# The assistant has no scheduler, and a message or a switch now would be wrong.
_RECURRING = (
    r"\b(every|each) (\d|other|hour|day|morning|evening|night|week|month|time|\w+day)|\bwhenever\b"
    r"|\bin (\d+|an?|two|five|ten|half an) (minute|hour)"
    r"|每(天|日|周|晚|隔|次|个?(月|小时|星期))|定时|(分钟|小时)以?后"
)
_TEMPORARY = (
    r"\bpause|\bsnooze|\btemporar|\bfor (now|(\w+ ){1,3}(while|hour|day|week|month|fortnight))|\buntil\b"
    r"|暂停|暂时|先停|停[^，。]{0,8}(天|周|星期|个月)"
)
_LESS = (
    r"\b(fewer|less)\b[^.]*\b(like|such|similar|this|that|these|those)\b"
    r"|\b(no more|(don't|stop) (send|show))[^.]*\blike\b|少(给我)?[发推来]|别再[发推]"
)
_MORE = r"\bmore\b[^.]*\b(like (it|this|that|these|those)|such|similar|of (this|that))\b|多(给我)?[发推来]"
_FREQUENCY = rf"{_RECURRING}|{_LESS}|{_MORE}|\b(stop|don't|never) (send|e-?mail|mail|notify)|不要再?[发推]"
_SEND_TO_USER = (
    r"\b(send|forward) (me\b|[^.]*\bto (me|my phone)\b)|\blet me know\b|\btell me (if|when)\b"
    r"|\b(remind|warn)|发(送)?给?我|提醒"
)
_THIRD_PARTY = (
    r"^(?!.*\b(remind|wechat|notify|ping|mail|email) me\b).*\b(to|text|tell|message|wechat|remind|notify"
    r"|e?mail) (my|our) (?!wechat|phone|e-?mail|mail|inbox|self)\w"
    r"|^(?!.*提醒我(?![妈爸的])).*(给|提醒|告诉|通知)我?的?(妈|爸|老板|老婆|老公|同事|朋友|家人)|朋友圈"
)
_OTHER_MEDIUM = (
    r"\b(an?|by|via|on|to|my) (sms|fax|whatsapp|twitter|facebook|kindle)\b|[发用](条|个)?(短信|传真|微博)"
)
_UNFOLLOW = (
    r"\b(unfollow|unsub|drop(ping)?\b|remove|delete|cancel|stop|get rid|ditch|no longer|any ?more)"
    r"|取消|取关|退订|删|移除|去掉|不要?再|不想|别再|不看"
)

DISLIKE = Intent(
    r"\b(dislike|hate|junk|spam|boring|useless|rubbish|garbage|trash|awful|terrible|bad|irrelevant|downvote"
    r"|thumbs?.down|waste|clickbait|not interest)|(n't|\bnot) (like|enjoy|love|good|useful|relevant|care)"
    rf"|不喜欢|不感兴趣|没兴趣|垃圾|无聊|没用|没意思|讨厌|差评|太水|很水|不好|太差|很差|踩|{_LESS}"
)
LIKE = Intent(
    r"(^|[,.;] |\b(i|really|and|please) )like\b|\b(liked|loved?|enjoyed|great|excellent|useful|good|brilliant"
    rf"|helpful|upvote|thumbs?.up)\b|喜欢|赞|很好|真好|不错|有用|很棒|太棒|好评|{_MORE}"
)
RATE = Intent(
    f"{DISLIKE.required}|{LIKE.required}", r"\b(find|search|delete|comment|share|translate)\b|找|搜|删|评论"
)
FOLLOW = Intent(
    r"\b(follow|subscribe|add|watch|track|monitor|keep an eye|sign me up)|订阅|关注|添加|加上|加入",
    rf"^(?!.*\w\.\w).*({_UNFOLLOW})",  # "Stop following", unless a URL adds another blog.
)
UNFOLLOW = Intent(
    _UNFOLLOW,
    rf"^(?!.*(unfollow|unsub|取关|退订|取消订阅)).*({_TEMPORARY}|{_LESS})"
    r"|\b(delete|remove|drop) (\w+ ){0,3}(post|article|tag|history|duplicate)s?\b"
    r"|删[^，。]*(文章|标签|记录)|(文章|标签|记录)[^，。]*删",
)
PAUSE = Intent(
    rf"\b(pause|snooze|mute|suspend|silence|on hold|a break)|暂停|静音|屏蔽|^(?=.*(stop|\bno\b|n't|停|别|不))"
    rf".*({_TEMPORARY})"
)
RESUME = Intent(
    r"\b(resume|unpause|unmute|reactivate|restart|again|back on)\b|恢复(?![？?])|继续|重新|取消暂停"
)
CHECK = Intent(
    r"\b(check|refresh|poll|fetch|sync|update|new posts?|anything new)|检查|刷新|更新|新文章|同步",
    rf"{_RECURRING}|\b(interval|how often|software|program|spelling)\b|频率|间隔|软件|程序",
)
SET_INTERESTS = Intent(
    r"\b(interest|care about|only|topics?|prefer|focus|i'm into|i am into|i (like|love|want))"
    r"|兴趣|只|关心|喜欢|偏好|想看|主题|话题",
    f"{_LESS}|{_MORE}",
)
NOTIFY = Intent(
    rf"\b(wechat|notif|ping|alert|message|push|telegram|slack|discord|ntfy|bark|feishu|dingtalk|wecom)"
    rf"|微信|通知|消息|推送|飞书|钉钉|{_SEND_TO_USER}",
    f"{_FREQUENCY}|{_THIRD_PARTY}|{_OTHER_MEDIUM}",
)
SEND_EMAIL = Intent(
    rf"mail|\binbox\b|@|邮件|邮箱|写信|{_SEND_TO_USER}",
    rf"{_FREQUENCY}|{_OTHER_MEDIUM}|^(?!.*@).*({_THIRD_PARTY})"
    r"|\b(change|update|delete|read|check) (\w+ ){0,3}(e-?mails?|inbox)\b|(邮箱|邮件)(地址)?[改换删]",
)
SWITCH_LAMP = Intent(
    r"\b(lamp|light|bulb|dark)|灯|太暗|太黑",
    rf"{_RECURRING}|\b(dim|dimmer|brightness|colou?r|percent|blink|mode|theme)\b|%|调[暗亮成到]|亮度|颜色",
)
ABOUT_ASSISTANT = Intent(
    r"^\W*(who are you|(what|how) (else )?(can|do|could) you (do|help)( me| for me| with)*"
    r"|你(是谁|(都|还)?(能|会|可以)(帮我)?[做干]?些?(什么|啥|哪些事?)))[呢呀啊]?\W*$"
)
TIME_RANGE = Intent(
    r"\d|days?\b|\b(week|fortnight|month|year|tonight|morning|night|recent|lately|latest|new|since|ago|last"
    r"|miss|spring|summer|autumn|fall|winter|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
    r"|[天日周月年今昨]|星期|礼拜|最[近新]|近[期来]|以来|错过"
)
COMPUTE = Intent(
    r"\b(how (many|often|frequent)|most|least|fewest|average|median|count|number of|total|per|busiest|longest"
    r"|shortest|rank|percent|share of|statistic|trend|more (posts|often))"
    r"|多少[篇个]|几篇(?!.*的)|最[多少长短勤活频]|平均|统计|总共|一共|排[名行]|比例|占比|频率"
)
