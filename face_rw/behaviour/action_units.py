"""Action units of the Facial Action Coding System, from a face's shape and appearance."""

#: The FACS numbers that are given.
ACTION_UNITS = 1, 2, 4, 5, 6, 7, 9, 10, 12, 14, 15, 17, 20, 23, 24, 25, 26, 27, 43
UNIT_NAMES = tuple(f'au{unit:02}' for unit in ACTION_UNITS)
