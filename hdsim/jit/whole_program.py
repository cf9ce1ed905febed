"""An optional accelerator: whole-program compilation. It is the only code that uses numba's private API.

Stock numba optimises each kernel and makes machine code of it, and does so again inside each of its callers. Here a
kernel stays unoptimised LLVM code until an entry needs it, which makes the first compilation much shorter.

It differs from stock numba in one way: an index that is computed must not be negative, since counting from the end
would cost the loop about 8%. A constant such as `rows[-1]` works. CI compares the two on whole episodes.
"""

import operator
from collections.abc import Callable
from functools import cache
from typing import Any, ClassVar

import numba
from llvmlite import binding
from llvmlite.ir import LiteralStructType
from numba.core import cgutils, compiler, ir, typed_passes, types, untyped_passes
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler_machinery import PassManager, register_pass
from numba.core.lowering import Lower
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin


class _Library(JITCodeLibrary):  # type: ignore[misc]
    def _optimize_functions(self, module: Any) -> None:
        pass


class _KernelLibrary(_Library):
    def finalize(self) -> None:
        self._finalized = True

    def _get_module_for_linking(self) -> Any:
        return self._final_module


class _EntryLibrary(_Library):
    def finalize(self) -> None:
        self._exported = {function.name for function in self._final_module.functions if not function.is_declaration}
        for library in self._linking_libraries:  # the list grows during the loop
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


class _Lower(Lower):  # type: ignore[misc]
    """Direct code for the elements of arrays and the fields of records, which is also quicker to generate."""

    _operators: ClassVar[dict[tuple[Any, Any], Any]] = {}

    def setup_function(self, description: Any) -> None:
        """Nothing writes to a tuple that is passed `by_reference`, so its fields need not be read again."""
        super().setup_function(description)
        for argument in self.call_conv.get_arguments(self.function):
            if isinstance(getattr(argument.type, "pointee", None), LiteralStructType):
                argument.add_attribute("noalias")

    def lower_getitem(self, resty: Any, expr: Any, value: Any, index: Any, signature: Any) -> Any:
        if element := self._element(value, index):
            return self._load(*element, resty)
        return super().lower_getitem(resty, expr, value, index, signature)

    def lower_setitem(self, target_var: Any, index_var: Any, value_var: Any, signature: Any) -> Any:
        if element := self._element(target_var, index_var):
            return self._store(*element, value_var)
        return super().lower_setitem(target_var, index_var, value_var, signature)

    def lower_expr(self, resty: Any, expr: Any) -> Any:
        if expr.op == "getattr" and (field := self._field(expr.value, expr.attr)):
            return self._load(*field, resty)
        return super().lower_expr(resty, expr)

    def lower_inst(self, inst: Any) -> Any:
        if isinstance(inst, ir.SetAttr) and (field := self._field(inst.target, inst.attr)):
            return self._store(*field, inst.value)
        return super().lower_inst(inst)

    def lower_binop(self, resty: Any, expr: Any, op: Any) -> Any:
        """Looking an operator up takes longer than lowering it, so each is looked up once."""
        if op in (operator.pow, operator.ipow):  # a constant exponent has code of its own
            return super().lower_binop(resty, expr, op)
        signature, typing = self.fndesc.calltypes[expr], self.context.typing_context
        if (op, signature) not in self._operators:
            function = typing.resolve_value_type(op)
            exact = function.get_call_type(typing, signature.args, {})
            self._operators[op, signature] = self.context.get_function(function, exact)
        result = self._operators[op, signature](self.builder, [*map(self._cast, (expr.lhs, expr.rhs), signature.args)])
        return self.context.cast(self.builder, result, signature.return_type, resty)

    def _lower_call_normal(self, function: Any, expr: Any, signature: Any) -> Any:
        """As numba's method, without its debugging message, which is slow to build for a record's type."""
        values = self.fold_call_args(function, signature, expr.args, expr.vararg, expr.kws)
        receiver = [self.loadvar(expr.func.name)] if signature.recvr else []
        return self.context.get_function(function, signature)(self.builder, [*receiver, *values], self.loc)

    def _element(self, array: Any, index: Any) -> tuple[Any, Any] | None:
        """The type and address of an element of a dense vector. None leaves the access to numba."""
        kind, index_kind = self.typeof(array.name), self.typeof(index.name)
        is_vector = isinstance(kind, types.Array) and kind.ndim == 1 and kind.layout == "C"
        if not (is_vector and isinstance(index_kind, types.Integer)) or getattr(index_kind, "literal_value", 0) < 0:
            return None
        data = self.context.data_model_manager[kind].get(self.builder, self.loadvar(array.name), "data")
        return kind.dtype, self.builder.gep(data, [self._cast(index, types.intp)], inbounds=True)

    def _field(self, record: Any, name: str) -> tuple[Any, Any] | None:
        """The type and address of a record's field. None leaves the access to numba."""
        kind = self.typeof(record.name)
        if not isinstance(kind, types.Record) or isinstance(field := kind.typeof(name), types.Array):
            return None
        start = cgutils.gep_inbounds(self.builder, self.loadvar(record.name), 0, kind.offset(name))
        return field, self.builder.bitcast(start, self.context.get_data_type(field).as_pointer())

    def _load(self, kind: Any, pointer: Any, wanted: Any) -> Any:
        value = self.context.unpack_value(self.builder, kind, pointer, align=1)
        return self.context.cast(self.builder, value, kind, wanted)

    def _store(self, kind: Any, pointer: Any, variable: Any) -> None:
        if isinstance(kind, types.Record):  # numba would copy a record byte by byte
            cgutils.raw_memmove(self.builder, pointer, self._cast(variable, kind), cgutils.intp_t(1), kind.size)
        else:
            self.context.pack_value(self.builder, kind, self._cast(variable, kind), pointer, align=1)

    def _cast(self, variable: Any, kind: Any) -> Any:
        return self.context.cast(self.builder, self.loadvar(variable.name), self.typeof(variable.name), kind)


@register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(typed_passes.NativeLowering):  # type: ignore[misc]
    _name = "hdsim_lowering"
    lowering_class = _Lower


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
    """A cache around numba's typing context, which is asked the same few questions thousands of times."""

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


class _Compiler(compiler.CompilerBase):  # type: ignore[misc]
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
def _compile(
    function: Callable[..., Any], arguments: tuple[Any, ...], attributes: tuple[str, ...], **options: Any
) -> Any:
    flags = compiler.Flags()
    cpu_target.options.parse_as_flags(flags, {**options, "nopython": True, "no_cpython_wrapper": True})
    flags.no_compile = True
    typing, target = cpu_target.typing_context, cpu_target.target_context
    library = _KernelLibrary(target.codegen(), function.__qualname__)
    result = compiler.compile_extra(typing, target, function, arguments, None, flags, {}, library, _Compiler)
    for attribute in attributes:
        library.get_function(result.fndesc.mangled_name).add_function_attribute(attribute)
    return result


def _widened(kind: Any) -> Any:
    """Numba computes with 64 bits anyway, so one version of a kernel serves for all signed integers."""
    return types.int64 if isinstance(kind, types.Integer) and kind.signed else types.unliteral(kind)


def register_kernel(function: Callable[..., Any], attributes: tuple[str, ...], **options: Any) -> None:
    """Takes the place of `register_jitable`. The attributes are LLVM's."""

    class Template(AbstractTemplate):  # type: ignore[misc]
        key = function

        def generic(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
            assert not keywords, "kernels take their arguments by position"
            return _compile(function, tuple(map(_widened, arguments)), attributes, **options).signature

    def call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        result = _compile(function, signature.args, attributes, **options)
        context.add_linking_libs([result.library])
        return context.call_internal(builder, result.fndesc, signature, values)

    infer_global(function, types.Function(Template))
    lower_builtin(function, types.VarArg(types.Any))(call)


def njit(function: Callable[..., Any], **options: Any) -> Any:
    """Takes the place of `numba.njit`, but loads from the cache without importing all that compiling would need."""
    compiled = numba.njit(function, pipeline_class=_Compiler, **options)
    stored = compiled._cache
    stored.load_overload = stored._guard_against_spurious_io_errors()(stored._load_overload)
    return compiled
