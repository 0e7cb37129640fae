"""What each action unit is made of. Training draws faces by it, and the benchmarks read a peer's blendshapes by it."""

#: Each unit at full strength, as blendshape weights that follow its description in FACS.
RECIPES: dict[int, dict[str, float]] = {
    1: {'browInnerUp': 1},
    2: {'browOuterUp': 1},
    4: {'browDown': 1},
    5: {'eyeWide': 1},
    6: {'cheekSquint': 0.6, 'cheekRaiser': 0.6, 'eyeSquint': 0.3},
    7: {'eyeSquint': 1, 'eyeBlink': 0.15},
    9: {'noseSneer': 1, 'browDown': 0.3, 'eyeSquint': 0.3, 'mouthShrugUpper': 0.3},
    10: {'mouthUpperUp': 0.8},
    12: {'mouthSmile': 1},
    14: {'mouthDimple': 1},
    15: {'mouthFrown': 1},
    17: {'mouthShrugLower': 0.8, 'mouthShrugUpper': 0.3},
    20: {'mouthStretch': 1},
    23: {'mouthRollLower': 0.35, 'mouthRollUpper': 0.35, 'mouthPucker': 0.25},
    24: {'mouthPress': 1, 'mouthRollLower': 0.2, 'mouthRollUpper': 0.2},
    25: {'mouthLowerDown': 1.0, 'mouthUpperUp': 0.15},
    26: {'jawOpen': 0.3},
    27: {'jawOpen': 0.9},
    43: {'eyeBlink': 1},
}
