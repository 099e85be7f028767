"""The headings that say what a column is for, in the words of several vendors and languages."""

import re


def _heading(words: str) -> re.Pattern[str]:
    """Match a heading that is one of these words, but for a vendor's prefix before it and a unit or zone after it."""
    return re.compile(rf"(?i)(?:_|\w+[._])?(?:{words})\s*(?:[\[(（].*|[ _]?utc|[ _]?local)?$")


def _exactly(words: str) -> re.Pattern[str]:
    return re.compile(rf"(?i)\W*(?:{words})\W*$")


TIME = _heading(
    r"(?:local|utc|sample|log|record|scan|data)?.?(?:date|time|date.{0,3}time|(?:time|t).?(?:stamp|string))|ts|epoch"
    r"|(?:采集|监测|记录|数据|采样|取样)?(?:时间|日期)|时间戳|zeit|zeitstempel|datum|fecha"
)
MENTIONS_TIME = re.compile(r"(?i)time|date|stamp|epoch|zeit|datum|fecha|hora|时间|日期|时刻")

# The parts of a time that is split over columns of numbers
YEAR = _exactly(r"year|yr|yyyy|yy|jahr|año|年份?")
MONTH = _exactly(r"month|mon|mo|mm|monat|mes|月份?")
DAY_OF_MONTH = _exactly(r"day|dd|dy|tag|d[ií]a|日|天")
DAY_OF_YEAR = _exactly(r"doy|day.?of.?year|julian.?day|jday")
HOUR = _exactly(r"(?:op.?)?hour(?:.?(?:ending|beginning|of.?day))?|hr|hh|he|stunde|hora|小?时|时次")
MINUTE = _exactly(r"minutes?|min|mm|mi|mn|minuto|分钟?")
SECOND = _exactly(r"seconds?|secs?|ss|sekunde|秒")
MILLISECOND = _exactly(r"milli(?:tm|s|sec|seconds?)?|msec|ms|毫秒")

TAG = _heading(
    r"tag.?(?:name|id|path|index)?|(?:var|point|item|signal|sensor|variable|param(?:eter)?|channel|kanal|node|metric).?(?:name|id)?"
    r"|name|id|field|analyte|analysis|component|characteristic(?:.?name)?|test|pollutant|测点(?:名称?|编号)?|点名|位号|标签名?|(?:监测|分析)?(?:项目|因子)"
)
VALUE = _heading(
    r"(?:var|y.?|raw.?|float.?|int.?|real.?|double.?|num.?|bool.?)?value(?:.?(?:float|int|real|double|num|bool))?"
    r"|(?:tag)?val(?:ue)?|reading|result|measure|数?值|测量值|监测值|结果|(?:mess)?wert|valor"
    r"|(?<![^\W_][._])(?:average|avg)"  # In "Flow_avg", the prefix is a tag's name and not a vendor's.
)
BARE_VALUE = re.compile(r"(?i)(?:value|val|数?值|wert|valor)(?:\s*[\[(].*)?")  # a heading that names no tag
UNIT = _heading(r"(?:eng.?|measure.?)?units?|uom|单位|einheit")
ASSET = _heading(
    r"(?:asset|unit|boiler|device|equipment|machine|station|site|plant|facility|line|turbine|stack|furnace|kiln|source"
    r"|host|location|sample.?point)(?:.?(?:id|name|no\.?|number|code))?|(?:机组|锅炉|设备|站点|排口|监测点|取样点|炉)(?:号|编号|名称)?"
)
MODE = re.compile(r"(?i)mode\b|grade|product|phase|recipe|campaign|operating|regime|shift|工况|模式|牌号|产品|班")
REMARK = re.compile(r"(?i)remark|comment|note|operator|analyst|user|marker|备注|人")
ONLY_REMARKS = _exactly(r"(?:\w+[ _])?(?:remarks?|comments?|notes?)|备注|bemerkung(?:en)?")
REASON = re.compile(r"(?i)reason|cause|原因")
SUMMARY = (  # It heads a row of totals or means.
    r"(?i)^\W*(?:\pL+ )?(?:(?:sub)?total|sum|av(?:era)?g|mean|m[ia][nx]|count|st\w*\W*dev|mittel)"
    r"|均|最[大小高低]|[合总小累]计|总量|样本数"
)
SPAN_END = _heading(r"to|until|end.?(?:time)?|bis|结束(?:时间)?")
URGENCY = re.compile(r"(?i)priority|severity|acknowledg|优先级|报警级别")  # Only a log of events has such a column.
MESSAGE = re.compile(r"(?i)message|event|alarm|action|meldung|事件|报警|消息|操作")
EVENT_SHEET = re.compile(r"(?i)\b(?:events?|alarms?|audit|messages?)\b|事件|报警|操作记录")

# A "quality" or a "flag" rates values. A "status" may do so too, or may be a pump's.
_RATING_WORDS = (
    r"quality.?(?:code|detail|flag)?|validity|valid|confidence|flags?|qc(?:.?(?:code|flag))?|qf|sts|integrity"
    r"|measure.?(?:indicator|fla?g)|qualifiers?|is.?(?:good|valid|bad)|questionable|substituted"
    r"|质量码?|标[识记志]位?|有效性|qualität"
)
_STATE_WORDS = r"q?status.?(?:code)?|状态码?|zustand"
_OF_THE_DATA = (
    r"data|opc|cems|analy[sz]er|instrument|measurement|sample|record|signal|tag|value|数据|仪[器表]|分析仪|测量|监测"
)
RATING = re.compile(rf"(?i)(?<![a-z])(?:{_RATING_WORDS})(?![a-z])|dataintegrity")
STATUS_WORD = re.compile(rf"(?i){_RATING_WORDS}|{_STATE_WORDS}|(?<=[_.])(?:q|cd)$")
STATUS = _heading(rf"(?:(?:{_OF_THE_DATA}).?)?(?:{_RATING_WORDS}|{_STATE_WORDS})(?:[ _.]?\d+)?")  # It names no tag.
