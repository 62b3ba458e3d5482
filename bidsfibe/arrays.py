"""Names for the array types that annotations use."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.intp]
Bools = NDArray[np.bool_]
Fold = tuple[Ints, Ints]
"""Training rows and test rows."""
