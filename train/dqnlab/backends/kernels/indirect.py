"""Calling a kernel by its address. numba compiles a callee again inside each caller, and thrice in a threaded one."""

from typing import Any

import numba
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic


def address_of(compiled: Any, *example: Any) -> int:
    """Of the machine code for arguments typed like `example`."""
    signature = tuple(map(numba.typeof, example))
    compiled.compile(signature)
    result = compiled.overloads[signature]
    return result.library.get_pointer_to_function(result.fndesc.llvm_func_name)


@intrinsic
def call(_: Any, address: Any, arguments: Any) -> Any:
    """For a kernel that returns a float64. Nothing checks that the tuple of `arguments` has its types."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        convention, kinds = context.call_conv, tuple(arguments)
        function = builder.inttoptr(values[0], convention.get_function_type(types.float64, kinds).as_pointer())
        given = cgutils.unpack_tuple(builder, values[1])
        status, result = convention.call_function(builder, function, types.float64, kinds, given)
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)
        return result

    return types.float64(types.int64, arguments), emit
