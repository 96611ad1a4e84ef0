"""XML, streamed and with limits."""

from collections.abc import Callable, Iterator
from pathlib import Path
from xml.etree import ElementTree
from xml.parsers import expat

from offramp.formats.streams.opening import open_bytes
from offramp.messages.errors import InputError

MAX_DEPTH = 64
MAX_TAG_BYTES = 2**24
_BLOCK_BYTES = 2**20

#: Called with each element's name, its attributes and its depth, which is 0 at the root.
Visitor = Callable[[str, dict[str, str], int], None]


def read_tree(path: Path) -> ElementTree.Element:
    """A small file, whole. The first pass applies the limits and names any fault."""
    for _ in walk_xml(path, lambda *element: None):
        pass
    with open_bytes(path) as stream:
        return ElementTree.fromstring(stream.read().lstrip())


def walk_xml(
    path: Path,
    visit: Visitor,
    *,
    comment: Callable[[str], None] | None = None,
    text: Callable[[str, int], None] | None = None,
) -> Iterator[None]:
    """Visit the file's elements in order, pausing after every megabyte.

    A ValueError from `visit` is reported with the file and line.
    """
    parser, depth = expat.ParserCreate(), 0

    def enter(name: str, attributes: dict[str, str]) -> None:
        nonlocal depth
        if depth == MAX_DEPTH:
            raise ValueError(f"elements nest over {MAX_DEPTH} deep, which is the limit.")
        visit(name, attributes, depth)
        depth += 1

    def leave(name: str) -> None:
        nonlocal depth
        depth -= 1

    def refuse_entity(*declaration: object) -> None:
        raise ValueError("XML entities are not read, as they can fill memory. Remove the DOCTYPE.")

    parser.StartElementHandler, parser.EndElementHandler = enter, leave
    parser.EntityDeclHandler, parser.CommentHandler = refuse_entity, comment
    if text:
        parser.CharacterDataHandler = lambda content: text(content, depth - 1)

    def feed(block: bytes) -> None:
        try:
            parser.Parse(block, not block)
        except expat.ExpatError as error:
            if not block and depth:
                raise InputError(
                    f"{path} is cut short at line {error.lineno}: its elements are never closed. "
                    "Let the program that writes it finish, or copy it again."
                ) from None
            raise InputError(f"{path} is not well-formed XML: {error}.") from None
        except (ValueError, LookupError) as error:  # the second is an unknown encoding
            raise InputError(f"{path}, line {parser.CurrentLineNumber}: {error}") from None

    with open_bytes(path) as stream:
        block, fed_bytes = stream.read(_BLOCK_BYTES).lstrip(), 0
        while block:
            feed(block)
            fed_bytes += len(block)
            if fed_bytes - parser.CurrentByteIndex > MAX_TAG_BYTES:
                raise InputError(f"{path} has a tag of over {MAX_TAG_BYTES:,} bytes, the limit.")
            yield
            block = stream.read(_BLOCK_BYTES)
    feed(b"")
    yield
