"""Builds HTML and SVG as a tree, so that text is always escaped when the page is written."""

from __future__ import annotations

import math
from xml.etree.ElementTree import Element

#: What stands for an unknown number.
UNKNOWN = '–'


def tag(name: str, /, *children: Element | str | None, **attributes: str | float) -> Element:
    """Return an element. ``'p.note'`` is a ``p`` of class ``note``, and ``_`` in an attribute's name is ``-``."""
    name, *classes = name.split('.')
    element = Element(name, {'class': ' '.join(classes)} if classes else {})
    for key, value in attributes.items():
        element.set(key.replace('_', '-'), value if isinstance(value, str) else f'{round(value, 1):g}')
    for child in children:
        if isinstance(child, Element):
            element.append(child)
        elif child and len(element):
            element[-1].tail = (element[-1].tail or '') + child
        elif child:
            element.text = (element.text or '') + child
    return element


def svg(kind: str, width: float, height: float, description: str, *children: Element | None) -> Element:
    """Return a picture of a class, which scales to its box."""
    return tag(f'svg.{kind}', *children, viewBox=f'0 0 {width:g} {height:g}', role='img', aria_label=description)


def number(value: float, decimals: int = 0, unit: str = '') -> str:
    """Return a number for people to read."""
    return f'{round(value, decimals) + 0.0:,.{decimals}f}{unit}'.replace('-', '−') if math.isfinite(value) else UNKNOWN


def percent(share: float) -> str:
    """Return a share from 0 to 1 in per cent."""
    return number(100 * share, 0, ' %')


def duration(seconds: float) -> str:
    """Return a time in seconds, minutes or hours, whichever suits it."""
    if seconds >= 7200:
        return number(seconds / 3600, 1, ' h')
    return number(seconds / 60, 1, ' min') if seconds >= 120 else number(seconds, 1, ' s')


def counted(count: int, one: str, many: str = '') -> str:
    """Return a count with its noun."""
    return f'{count:,} {one if count == 1 else many or one + "s"}'


def ticks(low: float, high: float, max_count: int) -> list[float]:
    """Return up to ``max_count`` + 1 round numbers between two limits."""
    power = 10 ** math.floor(math.log10((high - low) / max_count))
    step = next(power * factor for factor in (1, 2, 5, 10, 20) if power * factor * max_count >= high - low)
    return [k * step for k in range(math.ceil(low / step), math.floor(high / step) + 1)]
