"""Names for the array types that every layer passes around."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

# NumPy's stubs lose the dtype in arithmetic, so these document the element type without enforcing it.
Floats: TypeAlias = NDArray[Any]
Integers: TypeAlias = NDArray[Any]
Mask: TypeAlias = NDArray[Any]
