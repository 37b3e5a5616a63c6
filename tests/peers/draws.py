"""dnntrain's random choices, so that PyTorch sees the same bunches, masks and moved images."""

import numpy as np

SAMPLE_ORDER, STEP, AUGMENT, DROPOUT = 3, 6, 7, 8
WORD, HALF_WORD = 2**64, 2**32


def key_of(key: int, *numbers: int) -> int:
    for number in numbers:
        bits = (key * 0xD1342543DE82EF95 + (number + 1) * 0x9E3779B97F4A7C15) % WORD
        bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9 % WORD
        bits = (bits ^ bits >> 27) * 0x94D049BB133111EB % WORD
        key = bits ^ bits >> 31
    return key


def bits_of(key: int, count: int) -> np.ndarray:
    low = np.uint32(key % HALF_WORD)
    high = np.uint32(key // HALF_WORD)
    bits = np.arange(count, dtype=np.uint32) + low
    bits = (bits ^ bits >> 16) * np.uint32(0x7FEB352D) + high
    bits = (bits ^ bits >> 15) * np.uint32(0x846CA68B)
    return bits ^ bits >> 16


def sample_order(seed: int, epoch: int, samples: int) -> list[int]:
    """For data that fits one chunk."""
    key = key_of(seed, SAMPLE_ORDER, epoch, 0)
    order = list(range(samples))
    for item in range(samples):
        place = key_of(key, item) * (item + 1) // WORD
        order[item], order[place] = order[place], item
    return order


def step_key(seed: int, epoch: int, bunch: int) -> int:
    return key_of(seed, STEP, epoch, bunch)


def dropout_mask(key: int, layer: int, rows: int, size: int, rate: float) -> np.ndarray:
    bits = np.array(
        [bits_of(key_of(key, DROPOUT, layer, row), size) for row in range(rows)]
    )
    return ((bits >> 8) / 2**24 >= np.float32(rate)) / (1 - rate)


def image_move(key: int, row: int, shift: int) -> tuple[bool, int, int]:
    """Whether an image may be flipped, and how far it moves down and across."""
    flip, down, across = bits_of(key_of(key, AUGMENT, row), 3).tolist()
    choices = 2 * shift + 1
    return flip % 2 == 1, down % choices - shift, across % choices - shift
