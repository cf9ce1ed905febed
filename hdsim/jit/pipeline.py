"""Compiling an entry and all the kernels that it calls as one program.

Left to itself, numba optimises each kernel and makes machine code of it, and does so again inside each of its callers.
Here a kernel stays unoptimised LLVM code until an entry needs it. That is quicker, and LLVM sees the whole.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

from llvmlite import binding
from numba.core import compiler, typed_passes, types, untyped_passes
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler_machinery import PassManager, register_pass
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin

from hdsim.jit.lowering import KernelLower

OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


class _KernelLibrary(JITCodeLibrary):  # type: ignore[misc]
    def _optimize_functions(self, module: Any) -> None:
        pass

    def finalize(self) -> None:
        self._finalized = True

    def _get_module_for_linking(self) -> Any:
        return self._final_module


class _EntryLibrary(JITCodeLibrary):  # type: ignore[misc]
    def _optimize_functions(self, module: Any) -> None:
        pass

    def finalize(self) -> None:
        self._exported = {function.name for function in self._final_module.functions if not function.is_declaration}
        for library in self._linking_libraries:  # it grows meanwhile
            if isinstance(library, _KernelLibrary):
                callees = dict.fromkeys(library._linking_libraries)
                self._linking_libraries += [each for each in callees if each not in self._linking_libraries]
        super().finalize()

    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            if not function.is_declaration and function.name not in self._exported:
                function.linkage = binding.Linkage.internal
        passes, builder = self._codegen._module_pass_manager(loop_vectorize=False)
        passes.run(self._final_module, builder)


@register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(typed_passes.NativeLowering):  # type: ignore[misc]
    _name = "hdsim_lowering"
    lowering_class = KernelLower


# Numba's other passes are for what kernels do without: closures, `with`, `raise` and whole-array expressions.
_PASSES = (
    untyped_passes.TranslateByteCode,
    untyped_passes.FixupArgs,
    untyped_passes.IRProcessing,
    untyped_passes.GenericRewrites,
    untyped_passes.ReconstructSSA,
    typed_passes.NopythonTypeInference,
    typed_passes.PreLowerStripPhis,
    typed_passes.AnnotateTypes,
    _Lowering,
    typed_passes.NoPythonBackend,
)


class _RememberingContext:
    """Numba's typing context, which is asked the same few questions thousands of times."""

    def __init__(self, context: Any) -> None:
        self._context, self.resolve_getattr = context, cache(context.resolve_getattr)
        self._resolve_call = cache(lambda function, kinds: context.resolve_function_type(function, kinds, {}))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)

    def resolve_function_type(self, function: Any, kinds: Any, keywords: Any) -> Any:
        if keywords:
            return self._context.resolve_function_type(function, kinds, keywords)
        return self._resolve_call(function, tuple(kinds))


_remembering = cache(_RememberingContext)


class Compiler(compiler.CompilerBase):  # type: ignore[misc]
    def define_pipelines(self) -> list[Any]:
        state = self.state
        if state.library is None:
            state.library = _EntryLibrary(state.targetctx.codegen(), state.func_id.func_qualname)
            state.library.enable_object_caching()
        state.typingctx = _remembering(state.typingctx)
        pipeline = PassManager("hdsim")
        for step in _PASSES:
            pipeline.add_pass(step, step.name())
        pipeline.finalize()
        return [pipeline]


@cache
def _compile(function: Callable[..., Any], arguments: tuple[Any, ...], attributes: tuple[str, ...]) -> Any:
    flags = compiler.Flags()
    cpu_target.options.parse_as_flags(flags, {**OPTIONS, "nopython": True, "no_cpython_wrapper": True})
    flags.no_compile = True
    typing, target = cpu_target.typing_context, cpu_target.target_context
    library = _KernelLibrary(target.codegen(), function.__qualname__)
    result = compiler.compile_extra(typing, target, function, arguments, None, flags, {}, library, Compiler)
    for attribute in attributes:
        library.get_function(result.fndesc.mangled_name).add_function_attribute(attribute)
    return result


def _widened(kind: Any) -> Any:
    """Numba computes with 64 bits anyway, so one version of a kernel serves for all signed integers."""
    return types.int64 if isinstance(kind, types.Integer) and kind.signed else types.unliteral(kind)


def register_kernel(function: Callable[..., Any], *attributes: str) -> None:
    """Let entries and other kernels call a function. The attributes are LLVM's."""

    class Template(AbstractTemplate):  # type: ignore[misc]
        key = function

        def generic(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
            assert not keywords, "kernels take their arguments by position"
            return _compile(function, tuple(map(_widened, arguments)), attributes).signature

    def call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        result = _compile(function, signature.args, attributes)
        context.add_linking_libs([result.library])
        return context.call_internal(builder, result.fndesc, signature, values)

    infer_global(function, types.Function(Template))
    lower_builtin(function, types.VarArg(types.Any))(call)
