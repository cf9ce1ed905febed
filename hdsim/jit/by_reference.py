"""Passing a named tuple of arrays between kernels as one pointer.

Numba passes a tuple by value, seven machine words for each array in it, which for `Roads` or `World` costs more than
most kernels do. An entry wraps its tuples once, and kernels read the fields as usual.
"""

from typing import Any, TypeVar

from numba.core import cgutils, types
from numba.core.typing.templates import AttributeTemplate
from numba.extending import infer_getattr, lower_builtin, lower_getattr_generic, models, register_model, type_callable

Fields = TypeVar("Fields")


def by_reference(fields: Fields) -> Fields:
    """In compiled code, a pointer to `fields`, valid until the calling entry returns. In Python, `fields` itself."""
    return fields


class Reference(types.Type):  # type: ignore[misc]
    def __init__(self, target: Any) -> None:
        self.target = target
        super().__init__(f"Reference({target})")

    @property
    def mangling_args(self) -> tuple[str, tuple[()]]:
        return self.target.instance_class.__name__, ()


class _ReferenceModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, reference: Reference) -> None:
        super().__init__(manager, reference, manager.lookup(reference.target).get_value_type().as_pointer())


class _FieldType(AttributeTemplate):  # type: ignore[misc]
    key = Reference

    def generic_resolve(self, reference: Reference, name: str) -> Any:
        field = reference.target.types[reference.target.fields.index(name)]
        return Reference(field) if isinstance(field, types.BaseNamedTuple) else field


def _read_field(context: Any, builder: Any, reference: Reference, pointer: Any, name: str) -> Any:
    index = reference.target.fields.index(name)
    address = cgutils.gep_inbounds(builder, pointer, 0, index)
    is_nested = isinstance(reference.target.types[index], types.BaseNamedTuple)
    return address if is_nested else builder.load(address)


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return cgutils.alloca_once_value(builder, values[0])


register_model(Reference)(_ReferenceModel)
infer_getattr(_FieldType)
lower_getattr_generic(Reference)(_read_field)
type_callable(by_reference)(lambda _: lambda fields: Reference(fields))
lower_builtin(by_reference, types.BaseNamedTuple)(_address)
