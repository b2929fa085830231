"""How a loop is compiled, and kept on disk."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from llvmlite import binding
from numba import njit

# Thirty-two registers of 16 floats. Other processors have a quarter of that room.
HAS_WIDE_REGISTERS = bool(binding.get_host_cpu_features().get("avx512f"))
_LANES_DIGEST = hashlib.sha256(Path(__file__).with_name("lanes.py").read_bytes()).hexdigest()[:8]
# For what loops alone call. Entry points for Python would take longer to compile than the code itself.
helper = njit(no_cpython_wrapper=True, no_cfunc_wrapper=True)
inlined = njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, forceinline=True)


def kernel(signature: str, **options: Any) -> Callable[[Any], Any]:
    """Compiles at once, or loads the machine code that an earlier process left."""

    def compiled(function: Any) -> Any:
        # Numba watches the function's own file alone, but names its cache after the function.
        function.__qualname__ += f"_{_LANES_DIGEST}"
        dispatcher = njit(**options)(function)
        with suppress(RuntimeError):  # no folder is writable, so each process compiles for itself
            dispatcher.enable_caching()
        dispatcher.compile(signature)
        dispatcher.disable_compile()
        return dispatcher

    return compiled
