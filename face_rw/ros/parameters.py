"""Parameters that take a value as people type it: 0 for 0.0, 4.0 for 4, and [0, 0, 1.5]."""

from __future__ import annotations

import array
import math
import re
from typing import Any, NamedTuple

from rcl_interfaces.msg import FloatingPointRange, IntegerRange, ParameterDescriptor
from rclpy.node import Node

_LIST_OF_NUMBERS = re.compile(r'(.*:=)\[(\s*[-+]?\d+\.?\d*(?:\s*,\s*[-+]?\d+\.?\d*)*)\s*\]')


class Setting(NamedTuple):
    """A parameter. Its values have the type of its default."""

    default: Any
    description: str
    low: float = -math.inf
    high: float = math.inf
    fixed: bool = False  #: whether it can only be set at the start

    def descriptor(self) -> ParameterDescriptor:
        """Return what ROS is told. ROS would refuse an integer for a float, so the type is left to ``value_of``."""
        descriptor = ParameterDescriptor(description=self.description, read_only=self.fixed, dynamic_typing=True)
        if math.isfinite(self.low) and isinstance(self.default, int):
            descriptor.integer_range = [IntegerRange(from_value=int(self.low), to_value=int(self.high), step=1)]
        elif math.isfinite(self.low):
            limits = FloatingPointRange(from_value=float(self.low), to_value=float(self.high))
            descriptor.floating_point_range = [limits]
        return descriptor

    def value_of(self, name: str, given: Any) -> Any:
        """Return a given value in the parameter's type, or raise ValueError."""
        kind = type(self.default)
        if kind is str and isinstance(given, (str, int, float)):
            # ROS reads the letters y and n as true and false.
            return 'ny'[given] if isinstance(given, bool) else str(given)
        if kind is bool and isinstance(given, int) and given in (0, 1):
            return bool(given)
        if kind in (int, float) and _is_number(given) and self.low <= given <= self.high and kind(given) == given:
            return kind(given)
        listed = isinstance(given, (list, tuple, array.array)) and all(map(_is_number, given))
        if kind is list and listed and len(given) == len(self.default):
            return [float(value) for value in given]
        raise ValueError(f'{name} must be {self._expected()}, not {given!r}')

    def _expected(self) -> str:
        if isinstance(self.default, list):
            return f'{len(self.default)} finite numbers'
        kind = {str: 'text', bool: 'true or false', int: 'a whole number', float: 'a number'}[type(self.default)]
        return f'{kind} from {self.low:g} to {self.high:g}' if math.isfinite(self.low) else kind


def declare(node: Node, settings: dict[str, Setting]) -> dict[str, Any]:
    """Declare a node's parameters, and return their values."""
    return {
        name: setting.value_of(name, node.declare_parameter(name, setting.default, setting.descriptor()).value)
        for name, setting in settings.items()
    }


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and math.isfinite(value)


def with_float_lists(argument: str) -> str:
    """Return a command-line argument with its list of numbers written as floats, since ROS refuses a mixed list."""
    found = _LIST_OF_NUMBERS.fullmatch(argument)
    return f'{found[1]}{[float(number) for number in found[2].split(",")]}' if found else argument
