"""One name and one unit for each diffusion measure, whichever program computed it."""

import re

import numpy as np
from numpy.typing import ArrayLike

from bidsfibe.features import NOT_APPLICABLE

DIFFUSIVITY = "mm²/s"
_TYPICAL_DIFFUSIVITY = 0.0008


def scalar_measure(name: str) -> tuple[str, str]:
    """Give the measure and unit of a scalar. The tensor's own have no prefix: `dti_md` is `md`."""
    words = re.findall(r"[^\W_]+", name.lower())
    if len(words) > 1 and words[0] in ("dti", "tensor"):
        del words[0]
    unit = DIFFUSIVITY if {"md", "ad", "rd", "adc"} & set(words) else NOT_APPLICABLE
    return "_".join(words), unit


def diffusivity_scale(values: ArrayLike) -> float:
    """Give the factor that brings diffusivities of the brain to mm²/s.

    Programs write 0.0008, 0.8 or 800, mostly without saying which. These units lie a thousandfold
    apart and tissues less than twentyfold, so the median tells.
    """
    array = np.asarray(values, dtype=float)
    positive = array[np.isfinite(array) & (array > 0)]
    if not positive.size:
        return 1.0
    return 1000.0 ** round(np.log10(_TYPICAL_DIFFUSIVITY / np.median(positive)) / 3)
