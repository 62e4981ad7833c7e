"""Names for the array types that cross layers."""

import numpy as np
from numpy.typing import NDArray

Logits = NDArray[np.float32]
Ids = NDArray[np.intp]
Mask = NDArray[np.bool_]

NO_IDS: Ids = np.empty(0, np.intp)
