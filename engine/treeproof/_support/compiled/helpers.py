"""Functions that only compiled code calls, and that become machine code only as a part of it.

Numba would optimise each function and make machine code of it, then do so again inside its caller, and so on up. It
would also compile a copy for each constant argument. For a search made of small functions, that is half of the wait.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

from numba.core import codegen, compiler, types
from numba.core.registry import cpu_target
from numba.core.typing import templates
from numba.extending import lower_builtin

from treeproof._support.compiled.references import promise_no_writes, referred


def helper(*, allocates: bool = False, inline: bool = False) -> Callable[[Callable[..., Any]], Any]:
    """Let compiled functions call this one, with positional arguments. To Python it stays a plain function."""

    def decorate(function: Callable[..., Any]) -> Any:
        @cache
        def translate(arguments: tuple[Any, ...]) -> Any:
            flags: Any = compiler.Flags()
            flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
            flags.nrt, flags.forceinline, flags.error_model = allocates, inline, "numpy"
            target = cpu_target.target_context
            library = _ForLinking(target.codegen(), function.__qualname__)
            library.arguments = dict(zip(function.__code__.co_varnames, arguments, strict=False))
            return compiler.compile_extra(target.typing_context, target, function, arguments, None, flags, {}, library)

        class Signature(templates.AbstractTemplate):
            key = function

            def generic(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
                return translate(tuple(map(_general, arguments))).signature

        @lower_builtin(function, types.VarArg(types.Any))
        def call(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            result = translate(signature.args)
            # The linker drops a function that nothing calls yet, so each has to come after all of its callers.
            needed = [result.library, *result.library._linking_libraries]
            linked = context.active_code_library._linking_libraries
            linked[:] = [library for library in linked if library not in needed]
            context.add_linking_libs(list(dict.fromkeys(needed[::-1]))[::-1])
            return context.call_internal(builder, result.fndesc, signature, arguments)

        templates.infer_global(function, types.Function(Signature))
        return function

    return decorate


def _general(kind: Any) -> Any:
    """One type for integers of several widths, and for constants, so that they share one copy of the function."""
    kind = types.unliteral(kind)
    return types.int64 if kind in types.signed_domain or kind == types.uint32 else referred(kind)


class _Unoptimised(codegen.JITCodeLibrary):
    """LLVM code that is optimised only as a whole, once it is linked, and not first a function at a time."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self.codegen._data_layout


class _ForLinking(_Unoptimised):
    """A helper's LLVM code, which is left as it is until its outermost caller links it, with all that it calls."""

    arguments: dict[str, Any]  # their types, by name

    def add_ir_module(self, module: Any) -> None:
        promise_no_writes(module, cpu_target.target_context, self.arguments)
        super().add_ir_module(module)

    def finalize(self) -> None:
        self._finalized = True


class OptimisingOnce(compiler.Compiler):
    """The compiler for an outermost function."""

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        self.state.library = _Unoptimised(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)
