"""Reading a column of dates or times as numbers that put its rows in order."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tercet.schema.cells import Cells

# The orders in which a date's year, month and day may be written.
ORDERS = {"ymd": "year first", "dmy": "day first", "mdy": "month first"}
# How each month's name starts in English, German, Dutch, French, Spanish, Italian and Portuguese.
MONTHS = [
    tuple(starts.split("|"))
    for starts in (
        *("jan|jän|ene|gen", "feb|fév|fev", "mar|mär|mrz|maa|mrt", "apr|avr|abr", "may|mai|mei|mag", "jun|juin|giu"),
        *("jul|juil|lug", "aug|aoû|aou|ago", "sep|set", "oct|okt|ott|out", "nov", "dec|dez|déc|dic"),
    )
]
CENTURY_TURNS = 69  # a year of two digits from here on is in the 1900s, as in POSIX

WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
PART = r"\d{1,4}|[a-zäçéû]{3,9}"
BETWEEN = r"(?:st|nd|rd|th|er)?(?: de |[-/. ,年月년월]+)"
CLOCK = r"(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:\.\d+)?))?[ \x{202f}]?(?:(?P<half>[ap])\.?m\.?)?"
ZONE = r" ?(?:z|utc|gmt)?(?:(?P<zone_hours>[+-]\d\d):?(?P<zone_minutes>\d\d)?)?(?: \(?[a-z]{3,4}\)?)?"
DATE = (
    rf"^{WEEKDAY}(?P<first>{PART}){BETWEEN}(?P<middle>{PART})(?:{BETWEEN}(?P<last>\d{{1,4}}))?[.日일]?"
    rf"(?:(?:t|,? +| at ){CLOCK}{ZONE})?$"
)


def readings(cells: Cells) -> dict[str, np.ndarray]:
    """Read a column in every way in which it could be meant.

    Args:
        cells: Dates, with or without a time of day; or numbers, such as years or seconds.

    Returns:
        For each of ORDERS, a number for each row, which rises with time. It is NaN where the cell is no date in that
        order. A column that is mostly plain numbers reads alike in all of them.
    """
    parts = _parts(cells.values)
    dated = np.asarray(parts["first"].is_valid())
    if not np.asarray(pc.fill_null(pc.not_equal(parts["last"], ""), False)).any():
        numbers = cells.numbers
        if np.isfinite(numbers).sum() >= dated.sum():
            return dict.fromkeys(ORDERS, numbers[cells.index])
    seconds = _seconds(parts)
    return {order: (86_400 * _days(parts, order) + seconds)[cells.index] for order in ORDERS}


def dates(values: pa.Array, order: str) -> np.ndarray:
    """Each value as seconds since 1970, or NaN. One that starts with a whole year is read so, whatever the `order`."""
    parts = _parts(values)
    year_first = _numbers(parts["first"]) >= 1000
    return 86_400 * np.where(year_first, _days(parts, "ymd"), _days(parts, order)) + _seconds(parts)


def _parts(values: pa.Array) -> dict[str, pa.Array]:
    found = pc.extract_regex(pc.utf8_lower(pc.utf8_trim_whitespace(values)), DATE)
    return dict(zip(found.type.names, found.flatten(), strict=True))


def _days(parts: dict[str, pa.Array], order: str) -> np.ndarray:
    """The days since 1970. A date of two parts, which is a month, counts as its first day."""
    written = [parts[name] for name in ("first", "middle", "last")]
    year, month, day = (_numbers(written[order.index(letter)], names=letter == "m") for letter in "ymd")
    if order == "ymd":
        day = np.where(_is_empty(written[2]), 1, day)
    elif order == "mdy":
        year = np.where(_is_empty(written[2]), day, year)
        day = np.where(_is_empty(written[2]), 1, day)
    valid = np.isfinite(year) & (month >= 1) & (month <= 12) & (day >= 1) & (day <= 31)
    valid &= (year >= 1000) | ~_is_empty(written[2])
    year = np.where(year < 100, year + np.where(year < CENTURY_TURNS, 2000, 1900), year)
    months = np.where(valid, (year - 1970) * 12 + month - 1, 0).astype(np.int64)
    first_day = months.astype("datetime64[M]").astype("datetime64[D]").astype(np.int64)
    return np.where(valid, first_day + day - 1, np.nan)


def _seconds(parts: dict[str, pa.Array]) -> np.ndarray:
    """The time of day in UTC, or as written if no zone is given."""
    hour, minute, second, zone_hours, zone_minutes = (
        np.nan_to_num(_numbers(parts[name])) for name in ("hour", "minute", "second", "zone_hours", "zone_minutes")
    )
    afternoon = np.asarray(pc.fill_null(pc.equal(parts["half"], "p"), False))
    hour = np.where(_is_empty(parts["half"]), hour, hour % 12 + 12 * afternoon)
    return 3600 * (hour - zone_hours) + 60 * (minute - np.copysign(zone_minutes, zone_hours)) + second


def _numbers(part: pa.Array, names: bool = False) -> np.ndarray:
    """One part of every date, or NaN. With `names`, it may be a month's name."""
    coded = pc.fill_null(part, "").dictionary_encode()
    numbers = []
    for written in coded.dictionary.to_pylist():
        if written[-1:].isdigit():
            numbers.append(float(written))
        else:
            months = (month for month, starts in enumerate(MONTHS, 1) if names and written.startswith(starts))
            numbers.append(next(months, np.nan))
    return np.array(numbers, np.float64)[coded.indices.to_numpy()]


def _is_empty(part: pa.Array) -> np.ndarray:
    return np.asarray(pc.equal(pc.fill_null(part, ""), ""))
