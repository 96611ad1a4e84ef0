"""What the compiler is told of record arrays, which Numba does not assume."""

from ast import literal_eval
from typing import Any

from llvmlite import ir as llvm
from numba.core import ir, types
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.core.lowering import Lower
from numba.core.typed_passes import NativeLowering


@register_pass(mutates_CFG=False, analysis_only=False)
class RowsCountFromZero(FunctionPass):  # type: ignore[misc]
    """Index record arrays as if unsigned. Allowing for negative rows is a fifth of the loop."""

    _name = "offramp_rows_count_from_zero"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        for node, call in list(state.calltypes.items()):
            if getattr(node, "op", None) == "getitem":
                table, index = call.args
                of_records = isinstance(getattr(table, "dtype", None), types.Record)
                if of_records and isinstance(index, types.Integer):
                    del state.calltypes[node]
                    state.calltypes[node] = call.replace(args=(table, types.uintp))
        return True


class _Lower(Lower):  # type: ignore[misc]
    """A settled field is a constant, and fields of different names never overlap."""

    def lower_expr(self, kind: Any, expression: Any) -> Any:
        if expression.op != "getattr" or not self._is_field(expression.value, expression.attr):
            return super().lower_expr(kind, expression)
        if title := self.typeof(expression.value.name).fields[expression.attr].title:
            return self.context.get_constant(kind, literal_eval(title.partition("=")[2]))
        value = super().lower_expr(kind, expression)
        self._name_access(llvm.LoadInstr, expression.attr)
        return value

    def lower_inst(self, statement: Any) -> None:
        super().lower_inst(statement)
        if isinstance(statement, ir.SetAttr) and self._is_field(statement.target, statement.attr):
            self._name_access(llvm.StoreInstr, statement.attr)

    def _is_field(self, variable: Any, name: str) -> bool:
        record = self.typeof(variable.name)
        numbers = types.Number | types.Boolean
        return isinstance(record, types.Record) and isinstance(record.typeof(name), numbers)

    def _name_access(self, kind: type, name: str) -> None:
        """Tag the latest load or store for LLVM's type-based alias analysis."""
        node, start = self.module.add_metadata, llvm.IntType(64)(0)
        field = node([name, node(["fields"]), start])
        access: Any = next(
            one for one in self.builder.block.instructions[::-1] if isinstance(one, kind)
        )
        access.set_metadata("tbaa", node([field, field, start]))


@register_pass(mutates_CFG=True, analysis_only=False)
class FieldLowering(NativeLowering):  # type: ignore[misc]
    _name, lowering_class = "offramp_field_lowering", _Lower
