"""Whole numbers as people write them: 1,200, 2k, two hundred, 九十六."""

import re

HAN_NUMERALS = "零一二两三四五六七八九十百千万"

SMALL = {"a": 1, "one": 1, "two": 2, "three": 3, "four": 4, "five": 5, "six": 6, "seven": 7, "eight": 8}
SMALL |= {"nine": 9, "ten": 10, "twelve": 12, "fifteen": 15, "twenty": 20, "thirty": 30, "forty": 40}
SMALL |= {"fifty": 50, "sixty": 60, "seventy": 70, "eighty": 80, "ninety": 90}
SMALL |= {numeral: value for value, numeral in enumerate("零一二三四五六七八九")} | {"两": 2}
_SCALES = {"dozen": 12, "hundred": 100, "thousand": 1000, "k": 1000, "十": 10, "百": 100, "千": 1000, "万": 10_000}


def value_of(number: str) -> int:
    if number.isdecimal():
        return int(number)
    total = digit = 0
    for part in re.findall(r"\d+|[a-z]+|\S", number.replace(",", "")):
        scale = _SCALES.get(part)
        if scale is None:
            digit = SMALL[part] if part in SMALL else int(part)
        elif scale > total > 0:
            total, digit = (total + digit) * scale, 0
        else:
            total, digit = total + (digit or 1) * scale, 0
    return total + digit
