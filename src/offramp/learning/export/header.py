"""A whole client as one C header, which needs nothing but the C library."""

import re
from collections.abc import Iterator, Sequence

from offramp.learning.export.c_code import statements
from offramp.learning.export.calls import Call
from offramp.learning.export.interface import TROUBLES, applications
from offramp.learning.export.records import Array, Number, Record, Shape, parts, size
from offramp.runtime.model import Model

_PREAMBLE = """\
/* offramp's whole client for the model {name}. It is generated, so export again to change it.
 *
 * It is C99 and C++, allocates nothing, and keeps all that it knows in an offramp_state. Calls on
 * one state must not overlap. time_s is the reading of a steady clock. Start each argument from
 * its offramp_blank_ function: NaN stands for a number that is left out.
 */
#pragma once

#include <math.h>
#include <string.h>

#if defined(__FAST_MATH__) || (defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__)
#error "What is unknown is NaN here. Compile without -ffast-math and -ffinite-math-only."
#endif

static const char offramp_model[] = "{name}";

/* All zeros is a new client. A model of the same options may take over another's state. */
typedef struct {{ double opaque[{state}]; }} offramp_state;
"""


def c_header(model: Model, calls: dict[str, Call]) -> str:
    state = calls["choose"].next_state.shape[0]
    declared = {"trouble": _enum("trouble", TROUBLES)}
    if names := applications(model):
        declared["application"] = _enum("application", names)
    for signature, *_ in calls.values():
        _declare(signature.given, declared)
        _declare(signature.answer, declared)
    blocks = [_PREAMBLE.format(name=model.stored.name, state=state), *declared.values()]
    blocks += [_interface(name, call) for name, call in calls.items()]
    blocks += [_body(name, call) for name, call in calls.items()]
    return "\n".join(blocks)


def _declare(shape: Shape, declared: dict[str, str]) -> None:
    """Its parts before itself, and each once."""
    if isinstance(shape, Number):
        return
    for part in parts(shape).values():
        _declare(part, declared)
    if isinstance(shape, Record):
        members = "".join(_member(name, part) for name, part in shape.fields.items())
        declared[f"struct {shape.name}"] = f"typedef struct {{\n{members}}} offramp_{shape.name};\n"
    elif shape.index:
        declared[shape.index] = _enum(shape.index, shape.labels)


def _member(name: str, shape: Shape) -> str:
    item = shape.item if isinstance(shape, Array) else shape
    if isinstance(shape, Array):
        name += f"[OFFRAMP_{shape.index.upper()}S]" if shape.index else f"[{len(shape.labels)}]"
    kind = f"offramp_{item.name}" if isinstance(item, Record) else "double"
    kind = "int" if isinstance(item, Number) and item.whole else kind
    return f"  {kind} {name};" + (f" /* {shape.doc} */\n" if shape.doc else "\n")


def _enum(index: str, labels: Sequence[str]) -> str:
    """A label is a user's text. Where two would give one identifier, the later gets its number."""
    words: list[str] = []
    for number, label in enumerate(labels):
        word = "_".join(re.findall(r"[A-Z0-9]+", label.upper()))
        while not word or word in words:
            word = f"{word}_{number}".lstrip("_")
        words.append(word)
    stem = f"OFFRAMP_{index.upper()}"
    codes = "".join(f"  {stem}_{word},\n" for word in words)
    texts = ", ".join(map(_quoted, labels))
    return (
        f"enum {{\n{codes}  {stem}S\n}};\n"
        f"static const char *const offramp_{index}_names[] = {{{texts}}};\n"
    )


def _quoted(text: str) -> str:
    plain = re.compile(rb"[\w .,=()-]")
    letters = (bytes([byte]) for byte in text.encode())
    return '"' + "".join(c.decode() if plain.match(c) else f"\\{c[0]:03o}" for c in letters) + '"'


def _interface(name: str, call: Call) -> str:
    doc, given, answer = call.signature
    filled = "".join(
        f"  answer.{place} = {'(int)' * one.whole}out[{number}];\n"
        for number, (place, one) in enumerate(_places(answer))
    )
    return f"""\
static inline offramp_{given.name} offramp_blank_{given.name}(void) {{
  offramp_{given.name} blank;
  memset(&blank, 0xff, sizeof blank); /* a NaN in every double */
  return blank;
}}

{_head(name)};

/* {doc} */
static inline offramp_{answer.name} offramp_{name}(
    offramp_state *state, double time_s, const offramp_{given.name} *{given.name}) {{
  double in[{size(given)}], out[{size(answer)}];
  offramp_{answer.name} answer;
  memcpy(in, {given.name}, sizeof in);
  offramp_{name}_numbers(state->opaque, time_s, in, out);
{filled}  return answer;
}}
"""


def _places(shape: Shape, place: str = "") -> Iterator[tuple[str, Number]]:
    if isinstance(shape, Number):
        yield place.lstrip("."), shape
        return
    for number, (key, part) in enumerate(parts(shape).items()):
        yield from _places(
            part, place + (f".{key}" if isinstance(shape, Record) else f"[{number}]")
        )


def _head(name: str) -> str:
    arguments = "double *state, double time_s, const double *given, double *answer"
    return f"static inline void offramp_{name}_numbers(\n    {arguments})"


def _body(name: str, call: Call) -> str:
    lines = statements({"answer": call.answer, "state": call.next_state})
    return _head(name) + " {\n" + "".join(f"  {line}\n" for line in lines) + "}\n"
