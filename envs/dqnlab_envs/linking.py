"""Compiling a function that only kernels call.

numba would optimise it and make machine code of it, and then do both again inside each caller. Here it stays LLVM's
intermediate code until a kernel links it in, which shortens the first compile.
"""

from typing import Any

from numba.core import codegen, compiler


class _ForLinking(codegen.JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        pass

    def _finalize_specific(self) -> None:
        self._finalized = True
        self._get_module_for_linking()  # which keeps a copy
        for function in self._final_module.functions:
            if not function.is_declaration:
                function.linkage = "available_externally"
        super()._finalize_specific()


class InnerCompiler(compiler.Compiler):
    def compile_extra(self, function: Any) -> Any:
        self.state.library = _ForLinking(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)
