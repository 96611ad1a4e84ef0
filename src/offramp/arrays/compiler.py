"""How Numba compiles our code: with each small function optimised once, inside its kernel.

Left to itself, Numba optimises every function that a kernel calls and makes machine code of it,
again at each level that inlines it. For the event loop, that is half of the time to compile.
This leans on Numba's internals, so pyproject.toml holds Numba to one minor version.
"""

from collections.abc import Callable
from functools import cache
from inspect import Parameter, Signature
from typing import Any

import llvmlite.binding as llvm
from numba.core import cgutils, types, typing
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import CompilerBase, DefaultPassBuilder, Flags, compile_extra
from numba.core.registry import cpu_target
from numba.core.typed_passes import NativeLowering, NopythonRewrites, NopythonTypeInference
from numba.core.types.containers import StarArgTuple
from numba.core.types.misc import Omitted
from numba.core.typing.templates import AbstractTemplate, builtin_registry
from numba.core.untyped_passes import InlineClosureLikes

from offramp.arrays.fields import FieldLowering, RowsCountFromZero

Function = Callable[..., Any]

_INLINED = {
    "nopython": True,
    "forceinline": True,
    "error_model": "numpy",
    "_nrt": False,
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
}
_FOR_ALLOCATING = (InlineClosureLikes, NopythonRewrites)
# Lets sums be vectorised, while NaN and infinity keep their meaning.
_REORDERED = {"reassoc", "contract", "nsz", "arcp"}


class Compiler(CompilerBase):  # type: ignore[misc]
    def define_pipelines(self) -> list[Any]:
        manager = DefaultPassBuilder.define_nopython_pipeline(self.state)
        manager.add_pass_after(RowsCountFromZero, NopythonTypeInference)
        needless = () if self.state.flags.nrt else _FOR_ALLOCATING
        manager.passes = [
            (FieldLowering if one is NativeLowering else one, purpose)
            for one, purpose in manager.passes
            if one not in needless
        ]
        manager.finalize()
        return [manager]


class BranchyCompiler(Compiler):
    def define_pipelines(self) -> list[Any]:
        state = self.state
        state.library = _Branchy(state.targetctx.codegen(), state.func_id.func_qualname)
        state.library.enable_object_caching()
        return super().define_pipelines()


class _Branchy(JITCodeLibrary):  # type: ignore[misc]
    """Its loops are too short to gain by being unrolled or vectorised."""

    def _optimize_functions(self, _: Any) -> None:
        pass

    def _optimize_final_module(self) -> None:
        tuning = llvm.create_pipeline_tuning_options(speed_level=2)
        tuning.loop_unrolling = tuning.loop_vectorization = tuning.slp_vectorization = False
        # Inlined first, so that nothing is optimised twice. A builder serves for one run.
        passes = llvm.create_new_module_pass_manager()
        passes.add_always_inliner_pass()
        passes.add_sroa_pass()
        passes.run(self._final_module, llvm.create_pass_builder(self._codegen._tm, tuning))
        builder = llvm.create_pass_builder(self._codegen._tm, tuning)
        builder.getModulePassManager().run(self._final_module, builder)


def register(plain: Function, pick: Function, *, reordered: bool = False) -> None:
    """Where compiled code calls `plain`, inline what `pick` gives for the arguments' types.

    That is a function, or else the call's constant result.
    """

    class Inlined(AbstractTemplate):  # type: ignore[misc]
        key = plain

        def generic(self, given: tuple[Any, ...], named: dict[str, Any]) -> Any:
            if callable(picked := pick(*given, **named)):
                return _compiled(picked, given, tuple(named.items()), reordered)
            return _constant(picked, given)

        def get_impl_key(self, call: Any) -> Any:
            return call.pysig

    builtin_registry.register_global(plain, types.Function(Inlined))


class _Parameters(Signature):
    """A function's parameters, which stand for one compilation of it."""

    __hash__, __eq__ = object.__hash__, object.__eq__


def _constant(value: Any, given: tuple[Any, ...]) -> Any:
    parameters = _Parameters(
        [Parameter(f"_{n}", Parameter.POSITIONAL_ONLY) for n in range(len(given))]
    )
    kind = cpu_target.typing_context.resolve_value_type(value)

    def emit(context: Any, builder: Any, *_: Any) -> Any:
        return context.get_constant_generic(builder, kind, value)

    cpu_target.target_context.insert_func_defn([(emit, parameters, given)])
    return kind(*given).replace(pysig=parameters)


@cache
def _compiled(function: Function, given: tuple[Any, ...], named: Any, reordered: bool) -> Any:
    """Its signature, once it is ready to be called with arguments of these types."""
    parameters = _Parameters.from_callable(function, follow_wrapped=False)
    arguments = typing.fold_arguments(
        parameters,
        given,
        dict(named),
        lambda _, __, kind: kind,
        lambda _, __, default: Omitted(default),
        lambda _, __, kinds: StarArgTuple(kinds),
    )
    options = _INLINED | {"fastmath": reordered and _REORDERED}
    flags = cpu_target.options.parse_as_flags(Flags(), options)
    flags.no_compile = True
    context = cpu_target.target_context
    library = _Fragment(context.codegen(), function.__qualname__)
    code = compile_extra(
        cpu_target.typing_context, context, function, arguments, None, flags, {}, library, Compiler
    )
    context.insert_user_function(parameters, code.fndesc, [library])
    return code.signature.replace(pysig=parameters)


class _Fragment(JITCodeLibrary):  # type: ignore[misc]
    """One function's code, which is only ever linked into kernels."""

    def add_ir_module(self, module: Any) -> None:
        self._final_module.link_in(llvm.parse_assembly(cgutils.normalize_ir_text(str(module))))

    def finalize(self) -> None:
        builder = self._codegen._pass_builder()
        passes = llvm.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.run(self._final_module, builder)
        self._finalized = True

    def _get_module_for_linking(self) -> Any:
        """With all that it calls. The linker then keeps just what a kernel uses."""
        libraries = [self]
        for library in libraries:
            if isinstance(library, _Fragment):
                libraries += {one: 0 for one in library._linking_libraries if one not in libraries}
        module = self._final_module.clone()
        for library in libraries[1:]:
            if isinstance(library, _Fragment):
                module.link_in(library._final_module, preserve=True)
        for library in libraries:  # Numba's own are linked only once something calls them
            if not isinstance(library, _Fragment):
                module.link_in(library._get_module_for_linking(), preserve=True)
        for value in (*module.functions, *module.global_variables):
            if not value.is_declaration and value.linkage.name in ("external", "common"):
                value.linkage = "linkonce_odr"
        return module
