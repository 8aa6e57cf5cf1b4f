"""Tells apart units of measure, so that "3 weeks" does not pass for "3 days". Nothing is converted."""

import re

_SAME_UNITS = (
    *("mm millimetre millimeter", "cm centimetre centimeter", "m metre meter", "km kilometre kilometer"),
    *("inch inche", "ft foot feet", "yd yard", "mi mile", "mph", "km/h kph", "m/s"),
    *("mg milligram", "g gram", "kg kilogram kilo", "oz ounce", "lb pound", "ton tonne"),
    *("ml millilitre milliliter", "l litre liter", "gal gallon"),
    *("ms millisecond", "s sec second", "min minute", "h hr hour", "day", "week", "month", "yr year"),
    *("am a.m", "pm p.m", "cent", "dollar usd", "euro eur"),
    *(
        "c celsius",
        "f fahrenheit",
        "k kelvin",
        "v volt",
        "w watt",
        "kw kilowatt",
        "n newton",
        "j joule",
        "hz hertz",
    ),
    *("north", "south", "east", "west", "bc bce", "ad ce"),
)
SYMBOLS = "C|F|K|V|W|kW|N|J|Hz|L|mL|BCE?|AD|CE"
"""The units that are written with capitals."""
_UNITS = {name: names for names in _SAME_UNITS for name in names.split()}


def unit_after(number: str, text: str) -> str | None:
    """The known unit that follows the last mention of the number."""
    found = re.findall(
        rf"(?<![\d.]){re.escape(number)}[ $*(]{{0,4}}(?:degrees )?([ap]\.m|[a-z/]{{1,12}})", text.lower()
    )
    return (_UNITS.get(found[-1]) or _UNITS.get(found[-1].removesuffix("s"))) if found else None
