"""Better LLVM code for what kernels mostly do: read and write the fields of records.

Numba tells LLVM nothing about which stores can change which loads, tests every index for being negative, and copies a
record byte by byte. None of what is done here changes a result.
"""

import operator
from typing import Any

from llvmlite import ir as llvm
from numba.core import cgutils, ir, types
from numba.core.lowering import Lower
from numba.cpython.builtins import do_minmax

_COMPARISONS: dict[Any, Any] = {min: operator.lt, max: operator.gt}
_OPERATORS: dict[tuple[Any, Any], Any] = {}  # how to lower each, since looking that up takes longer than doing it


def tag_access(access: Any, name: str) -> Any:
    """Promise that this load or store touches no memory that is accessed under another name."""
    module = access.module
    root = module.add_metadata([llvm.MetaDataString(module, "hdsim")])
    start = llvm.Constant(llvm.IntType(64), 0)
    kind = module.add_metadata([llvm.MetaDataString(module, name), root, start])
    access.set_metadata("tbaa", module.add_metadata([kind, kind, start]))
    return access


def _is_scalar(kind: Any) -> bool:
    return isinstance(kind, types.Number | types.Boolean)


def _is_vector(kind: Any) -> bool:
    is_dense = isinstance(kind, types.Array) and kind.ndim == 1 and kind.layout == "C"
    return is_dense and (_is_scalar(kind.dtype) or isinstance(kind.dtype, types.Record))


class KernelLower(Lower):  # type: ignore[misc]
    def lower_inst(self, inst: Any) -> None:
        if isinstance(inst, ir.SetAttr) and isinstance(record := self.typeof(inst.target.name), types.Record):
            self.debuginfo.mark_location(self.builder, self.loc.line)
            field = record.typeof(inst.attr)
            if _is_scalar(field) or isinstance(field, types.Record):
                self._store(field, inst.value, *self._field(inst.target, inst.attr))
                return
        super().lower_inst(inst)

    def lower_expr(self, resty: Any, expr: Any) -> Any:
        if expr.op == "getattr" and isinstance(record := self.typeof(expr.value.name), types.Record):
            field = record.typeof(expr.attr)
            if _is_scalar(field) or isinstance(field, types.Record):
                return self._load(field, resty, *self._field(expr.value, expr.attr))
        elif expr.op == "call" and len(expr.args) > 1:
            function, kinds = self.typeof(expr.func.name), [self.typeof(each.name) for each in expr.args]
            if (compare := _COMPARISONS.get(getattr(function, "typing_key", None))) and all(map(_is_scalar, kinds)):
                kind = self.fndesc.calltypes[expr].return_type
                values = [self._cast(each, kind) for each in expr.args]
                best = do_minmax(self.context, self.builder, [kind] * len(values), values, compare)
                return self.context.cast(self.builder, best, kind, resty)
        return super().lower_expr(resty, expr)

    def lower_binop(self, resty: Any, expr: Any, op: Any) -> Any:
        if op in (operator.pow, operator.ipow):  # a constant exponent has code of its own
            return super().lower_binop(resty, expr, op)
        signature = self.fndesc.calltypes[expr]
        values = [self._cast(each, kind) for each, kind in zip((expr.lhs, expr.rhs), signature.args, strict=True)]
        if (op, signature) not in _OPERATORS:
            function = self.context.typing_context.resolve_value_type(op)
            exact = function.get_call_type(self.context.typing_context, signature.args, {})
            _OPERATORS[op, signature] = self.context.get_function(function, exact)
        return self.context.cast(
            self.builder, _OPERATORS[op, signature](self.builder, values), signature.return_type, resty
        )

    def _lower_call_normal(self, function: Any, expr: Any, signature: Any) -> Any:
        """Numba's own spells out every type for a debugging message, and a record's takes long."""
        values = self.fold_call_args(function, signature, expr.args, expr.vararg, expr.kws)
        receiver = [self.loadvar(expr.func.name)] if signature.recvr else []
        return self.context.get_function(function, signature)(self.builder, [*receiver, *values], self.loc)

    def lower_getitem(self, resty: Any, expr: Any, value: Any, index: Any, signature: Any) -> Any:
        if self._is_element(value, index):
            return self._load(self.typeof(value.name).dtype, resty, *self._element(value, index))
        return super().lower_getitem(resty, expr, value, index, signature)

    def lower_setitem(self, target_var: Any, index_var: Any, value_var: Any, signature: Any) -> Any:
        if self._is_element(target_var, index_var):
            return self._store(self.typeof(target_var.name).dtype, value_var, *self._element(target_var, index_var))
        return super().lower_setitem(target_var, index_var, value_var, signature)

    def _cast(self, variable: Any, kind: Any) -> Any:
        return self.context.cast(self.builder, self.loadvar(variable.name), self.typeof(variable.name), kind)

    def _is_element(self, array: Any, index: Any) -> bool:
        return _is_vector(self.typeof(array.name)) and isinstance(self.typeof(index.name), types.Integer)

    def _element(self, array: Any, index: Any) -> tuple[Any, str]:
        """A negative index does not count from the end. `NUMBA_BOUNDSCHECK=1` refuses it."""
        kind, value, position = self.typeof(array.name), self.loadvar(array.name), self._cast(index, types.intp)
        model = self.context.data_model_manager[kind]
        if self.context.enable_boundscheck:
            cgutils.do_boundscheck(self.context, self.builder, position, model.get(self.builder, value, "nitems"))
        return self.builder.gep(model.get(self.builder, value, "data"), [position], inbounds=True), str(
            kind.dtype._code
        )

    def _field(self, record: Any, name: str) -> tuple[Any, str]:
        kind = self.typeof(record.name)
        start = cgutils.gep_inbounds(self.builder, self.loadvar(record.name), 0, kind.offset(name))
        pointer = self.builder.bitcast(start, self.context.get_data_type(kind.typeof(name)).as_pointer())
        return pointer, f"{kind._code}.{name}"

    def _load(self, kind: Any, wanted: Any, pointer: Any, name: str) -> Any:
        if isinstance(kind, types.Record):
            return pointer
        stored = tag_access(self.builder.load(pointer, align=1), name)
        is_flag = isinstance(kind, types.Boolean)
        value = self.builder.icmp_unsigned("!=", stored, stored.type(0)) if is_flag else stored
        return self.context.cast(self.builder, value, kind, wanted)

    def _store(self, kind: Any, variable: Any, pointer: Any, name: str) -> None:
        value = self._cast(variable, kind)
        if isinstance(kind, types.Record):
            cgutils.raw_memmove(self.builder, pointer, value, cgutils.intp_t(1), kind.size)
        else:
            stored = self.context.data_model_manager[kind].as_data(self.builder, value)
            tag_access(self.builder.store(stored, pointer, align=1), name)
