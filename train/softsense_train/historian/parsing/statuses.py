"""A column of statuses, in any vendor's words, letters or codes, is read here as good or not good."""

import re
from collections.abc import Collection, Sequence
from enum import Enum, auto
from typing import NamedTuple

import polars as pl

from softsense.arrays import Bools
from softsense.errors import InputError

# The letters are those of China's HJ 212 and HJ 75 for emission monitors, which many other loggers share: N is normal,
# and C, M, D, F, B, S and T mark calibration, maintenance, a fault, a stop, no link, a typed value and over range.
_BAD = re.compile(
    r"bad|uncertain|suspect|questionable|invalid|not |no[ _]?(data|value|good)|abnormal|error|err\b|fail|fault"
    r"|cal(ib|\b)|maint|zero|span|purge|blow|off.?line|out of|shut|stop|down|missing|substitut|estimated|stale"
    r"|time.?out|comm|(over|under).?(range|flow)|scan off|pt created|schlecht|ungültig|störung|wartung"
    r"|异常|无效|不|故障|维护|检修|校准|标定|校零|反吹|停[运机炉产]|离线|中断|缺失|超量程|手工|坏|^([cmdfbsteuxi]|md|sd|ooc)$"
)
_GOOD = re.compile(r"^(good|ok\b|valid|normal|measured$|calculated$|pass|gut|gültig|bon|好|良好|正常|有效|合格|[ngv]$)")
# These may mark a true value that is high, which must never be dropped on a guess.
_DOUBTFUL = re.compile(r"exceed|high|low|alarm|limit|warn|超标|超限|报警|^(o|h|l|hh|ll|hi|lo|a)$")
_PLAIN_RATING = re.compile(r"^(good|bad|uncertain|suspect|questionable)")  # only a quality column is full of these
YES = {"y", "yes", "true", "t", "是"}
NO = {"n", "no", "false", "f", "否"}

OPC_GOOD_CODES = range(192, 224)  # classic OPC's "good", with its substatus and limit bits
VALIDITY_CODES = {0, 1, 2, 3}  # under a heading such as "Validity", 1 is the good one of these
MIN_SEVERE_CODE = 2**30  # OPC UA sets one of the top two bits for "uncertain" and "bad"
MIN_COMMONEST_SHARE = 0.6  # an unknown code is taken to mean good only if it has a clear majority
MAX_LISTED = 8  # statuses, which keeps a message short


class Meaning(Enum):
    GOOD = auto()
    BAD = auto()
    DOUBTFUL = auto()
    UNKNOWN = auto()


class Rating(NamedTuple):
    is_good: Bools  # (rows,)
    left_out: dict[str, int]  # how many rows have each status that is not good


def meaning_of(status: str) -> Meaning:
    word = status.casefold()
    if _GOOD.match(word):
        return Meaning.GOOD
    if _BAD.search(word):
        return Meaning.BAD
    return Meaning.DOUBTFUL if _DOUBTFUL.search(word) else Meaning.UNKNOWN


def are_plain_ratings(statuses: Sequence[str]) -> bool:
    return all(_PLAIN_RATING.match(status.casefold()) for status in statuses)


def listed(statuses: Collection[str]) -> str:
    shown = ", ".join(map(repr, list(statuses)[:MAX_LISTED]))
    return f"{shown} and more" if len(statuses) > MAX_LISTED else shown


def rate(cells: pl.Series, heading: str, good_statuses: Sequence[str]) -> Rating:
    """Tell which rows are good. A blank status is, as some exports mark only what is wrong."""
    cells = cells.fill_null("")
    counts: dict[str, int] = dict(cells.value_counts(sort=True).rows())
    has_blanks = bool(counts.pop("", 0))
    if good_statuses:
        wanted = set(map(_normal_form, good_statuses))
        good = {status for status in counts if _normal_form(status) in wanted}
    else:
        codes = {status: code for status in counts if isinstance(code := _normal_form(status), float)}
        words = [status for status in counts if status not in codes]
        good = _good_words(words, heading, has_other_good=has_blanks or bool(codes))
        good |= _good_codes(codes, counts, heading, has_other_good=bool(good) or 2 * sum(counts.values()) < len(cells))
    left_out = {status: count for status, count in counts.items() if status not in good}
    return Rating(~cells.is_in(list(left_out)).to_numpy(), left_out)


def _normal_form(status: str) -> float | str:
    """Give a code as a number, however it is written, and a word in lower case."""
    if re.fullmatch(r"(?i)0x[0-9a-f]+", status):
        return float(int(status, 16))
    return float(status) if re.fullmatch(r"[-+]?\d+(\.\d*)?", status) else status.casefold()


def _good_words(words: Sequence[str], heading: str, *, has_other_good: bool) -> set[str]:
    folded = {word.casefold() for word in words}
    says_yes_or_no = folded <= YES | NO and bool(folded - {"n", "f", "t"} or folded == {"t", "f"})
    if says_yes_or_no or (folded == {"n"} and re.search("(?i)valid|有效", heading)):
        if not re.search(r"(?i)\bvalid|quality|good|有效", heading):
            raise _unclear(words, heading)
        return {word for word in words if word.casefold() in YES}
    meanings = {word: meaning_of(word) for word in words}
    good = {word for word in words if meanings[word] is Meaning.GOOD}
    is_unknown = Meaning.UNKNOWN in meanings.values()
    if Meaning.DOUBTFUL in meanings.values() or (is_unknown and not (good or has_other_good)):
        raise _unclear(words, heading)
    return good


def _good_codes(codes: dict[str, float], counts: dict[str, int], heading: str, *, has_other_good: bool) -> set[str]:
    """Work out which codes mean good, from the column's heading and from the codes that occur in it."""
    present = set(codes.values())
    not_severe = {code for code in present if 0 <= code < MIN_SEVERE_CODE}
    if "valid" in heading.lower() and present <= VALIDITY_CODES:
        good = {1.0}
    elif "confidence" in heading.lower():
        good = {100.0}
    elif len(not_severe) < len(present):  # some have OPC UA's severity bits, or are PI's negative errors
        good = not_severe
    elif present & set(OPC_GOOD_CODES):
        good = set(map(float, OPC_GOOD_CODES))
    elif has_other_good or not codes:  # The good rows have a word or no mark, so a code marks a fault.
        good = set()
    else:  # Good may be 0 as a status, 100 as a percentage or 1 as a flag. In any of them, most samples are good.
        commonest = max(codes, key=counts.__getitem__)
        if counts[commonest] < MIN_COMMONEST_SHARE * sum(counts[status] for status in codes):
            raise _unclear(sorted(codes), heading)
        good = {codes[commonest]}
    return {status for status, code in codes.items() if code in good}


def _unclear(statuses: Collection[str], heading: str) -> InputError:
    return InputError(
        f"which of {listed(statuses)} under {heading!r} are good is unclear; give --good-status for each that is, "
        "or --mode-column or --ignore-column if this is no status"
    )
