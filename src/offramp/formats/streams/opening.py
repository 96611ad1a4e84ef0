"""Opening a user's file, gzipped or not, as a stream of bytes or of text."""

import gzip
import io
import re
import unicodedata
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from offramp.messages.errors import InputError

#: Traces and logs shrink 3 to 30 times. A file made to fill memory shrinks about 1,000 times.
MAX_INFLATION = 200
MAX_LINE_CHARS = 2**20
_BUFFER_BYTES = 2**16
#: A no-break space, and the full-width digits, letters, minus and point of East Asian keyboards.
_WIDE = re.compile("[\xa0\uff0d\uff0e\uff10-\uff19\uff21-\uff3a\uff41-\uff5a]+")
#: Unicode, and the code pages in which Excel saves plain CSV on Windows.
_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
_ENCODINGS += ["cp1252", "cp1250", "cp1251", "gb18030", "cp932", "cp949"]


@contextmanager
def open_bytes(path: Path) -> Iterator[io.BufferedReader]:
    """The file's content. Whether it is gzipped is told by its first bytes, not by its name."""
    if not path.is_file():
        raise InputError(f"{path} {'is not a file' if path.exists() else 'does not exist'}.")
    with path.open("rb") as file:
        if file.peek().startswith(b"\x1f\x8b"):
            yield io.BufferedReader(_Inflating(path, file), _BUFFER_BYTES)
        else:
            yield file


@contextmanager
def open_text(path: Path, errors: str = "strict", sample_bytes: int = 2**24) -> Iterator[IO[str]]:
    """The file's text, with any line end as a newline. Its first bytes tell its encoding."""
    import chardet  # slow, and a run on an imported trace reads no text

    with open_bytes(path) as stream:
        found = chardet.detect(
            stream.read(sample_bytes).rstrip(b"\0"),  # a logger that lost power pads its file
            max_bytes=sample_bytes,
            include_encodings=_ENCODINGS,
        )
    if not found["encoding"]:
        raise InputError(
            f"{path} is a spreadsheet, an archive or other binary data ({found['mime_type']}). "
            "Save it as CSV or Parquet, or unpack it."
        )
    encoding = found["encoding"].replace("ascii", "utf-8")  # which ASCII is a part of
    with open_bytes(path) as stream:
        try:
            yield io.TextIOWrapper(stream, encoding, errors)
        except UnicodeDecodeError:
            raise InputError(
                f"{path} is not {encoding} text throughout. Save it as UTF-8: in a spreadsheet, "
                "as CSV UTF-8."
            ) from None


def begins_with(path: Path, magic: bytes) -> bool:
    with open_bytes(path) as stream:
        return stream.read(len(magic)) == magic


def line_blocks(path: Path, block_chars: int = 2**22) -> Iterator[str]:
    """The file's text, in blocks of whole lines."""
    with open_text(path) as text:
        while block := text.read(block_chars):
            rest = text.readline(MAX_LINE_CHARS)
            if len(rest) == MAX_LINE_CHARS:
                raise InputError(
                    f"{path} has a line of over {MAX_LINE_CHARS:,} characters, which is the limit."
                )
            yield _plain(block + rest)


def _plain(text: str) -> str:
    """Text with one form of each letter, digit and space."""
    if text.isascii():
        return text
    text = _WIDE.sub(lambda found: unicodedata.normalize("NFKC", found[0]), text)
    return unicodedata.normalize("NFC", text.replace("\ufeff", ""))


class _Inflating(io.RawIOBase):
    """Unpacks gzip, and stops at damage or at growth that no real file shows."""

    def __init__(self, path: Path, packed: IO[bytes]) -> None:
        self._path, self._packed = path, packed
        self._unpacked = gzip.GzipFile(fileobj=packed)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            count = self._unpacked.readinto(buffer)
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise InputError(
                f"{self._path} is cut short or damaged: {error}. Copy or write it again."
            ) from None
        if self._unpacked.tell() > MAX_INFLATION * max(self._packed.tell(), _BUFFER_BYTES):
            raise InputError(
                f"{self._path} unpacks to over {MAX_INFLATION} times its size, which is the limit. "
                "If it is genuine, unpack it first."
            )
        return count
