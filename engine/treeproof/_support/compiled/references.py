"""Passing the engine's named tuples of arrays to a helper as one pointer.

Numba would pass each array as seven numbers, so a call in the search would have hundreds of arguments. Writing those
out, and optimising them away again, is much of the compiler's work. A helper reads such a tuple only by its fields.
"""

import hashlib
from collections.abc import Mapping
from typing import Any

from numba.core import cgutils, imputils, types
from numba.core.typeconv import Conversion
from numba.core.typing import templates
from numba.extending import lower_cast, lower_getattr_generic, models, register_model


class Reference(types.Type):
    """A pointer to a named tuple."""

    def __init__(self, kind: Any) -> None:
        self.kind = kind
        # The name goes into that of each function that takes one, and the tuple's own would fill pages.
        super().__init__(kind.instance_class.__name__ + hashlib.sha256(kind.name.encode()).hexdigest()[:16])

    @property
    def key(self) -> Any:
        return self.kind

    def can_convert_from(self, context: Any, other: Any) -> Any:
        return Conversion.safe if other == self.kind else None


def referred(kind: Any) -> Any:
    """The type in which a helper gets a value."""
    is_ours = isinstance(kind, types.NamedTuple) and kind.instance_class.__module__.startswith("treeproof.")
    return Reference(kind) if is_ours and any(isinstance(field, types.Array) for field in kind) else kind


def promise_no_writes(module: Any, context: Any, arguments: Mapping[str, Any]) -> None:
    """Tell LLVM that nothing writes to a helper's tuples, so that a loop need not load their fields at each turn."""
    tuples = {f"arg.{name}": kind.kind for name, kind in arguments.items() if isinstance(kind, Reference)}
    for argument in (argument for function in module.functions for argument in function.args):
        if argument.name in tuples:
            argument.add_attribute("noalias")
            argument.attributes.dereferenceable = context.get_abi_sizeof(context.get_value_type(tuples[argument.name]))
            argument.attributes.align = 8


@register_model(Reference)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, reference: Reference) -> None:
        super().__init__(manager, reference, manager.lookup(reference.kind).get_value_type().as_pointer())


@templates.infer_getattr
class _Fields(templates.AttributeTemplate):
    key = Reference

    def generic_resolve(self, reference: Reference, name: str) -> Any:  # type: ignore[override]
        kind = reference.kind
        return referred(kind[kind.fields.index(name)]) if name in kind.fields else None


@lower_getattr_generic(Reference)
def _field(context: Any, builder: Any, reference: Reference, pointer: Any, name: str) -> Any:
    place = reference.kind.fields.index(name)
    kind, pointer = referred(reference.kind[place]), cgutils.gep_inbounds(builder, pointer, 0, place)
    if isinstance(kind, Reference):
        return pointer
    return imputils.impl_ret_borrowed(context, builder, kind, builder.load(pointer))


@lower_cast(types.NamedTuple, Reference)
def _point_at(context: Any, builder: Any, kind: Any, reference: Reference, value: Any) -> Any:
    return cgutils.alloca_once_value(builder, value)
