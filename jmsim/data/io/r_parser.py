"""rdata's parser, taught to pass over the kinds of R object that it lacks. A workspace with a `glm` has some.

The format is in "R Internals", section 1.8. Each object starts with an integer whose last byte is its type.
"""

import bz2
import gzip
import lzma
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from rdata.parser import DEFAULT_ALTREP_MAP, RObject, RObjectInfo, RObjectType, parse_data
from rdata.parser._xdr import ParserXDR

_UNPACK: dict[bytes, Callable[[bytes], bytes]] = {
    b"\x1f\x8b": gzip.decompress,
    b"BZ": bz2.decompress,
    b"\xfd7": lzma.decompress,
}
_BYTE_CODE, _WEAK_REFERENCE, _RAW, _PACKAGE, _BASE_NAMESPACE, _UNBOUND = 21, 23, 24, 248, 250, 252
_PAIRLIST, _HAS_ATTRIBUTES, _HAS_TAG = 2, 1 << 9, 1 << 10
# Within byte code: pairs, those with attributes, and the first and later mentions of a pair that is shared.
_PAIRS, _PAIRS_WITH_ATTRIBUTES, _SHARED, _SHARED_AGAIN = (2, 6), (239, 240), 244, 243


def parse(path: Path) -> RObject:
    content = path.read_bytes()
    content = _UNPACK.get(content[:2], bytes)(content)
    if not (binary := re.match(rb"(RDX\d\n)?X\n", content)):
        return parse_data(content).object
    data = memoryview(content)[binary.end() :]
    return _Parser(data, expand_altrep=True, altrep_constructor_dict=DEFAULT_ALTREP_MAP).parse_all().object


class _Parser(ParserXDR):
    def parse_R_object(
        self, reference_list: Any = None, bytecode_rep_list: Any = None, info_int: Any = None
    ) -> RObject:
        references, start, flags = [] if reference_list is None else reference_list, self.file.tell(), self.parse_int()
        if (kind := flags & 0xFF) == _PAIRLIST:
            return self._pairlist(flags, references)
        if kind not in (_BYTE_CODE, _WEAK_REFERENCE, _RAW, _PACKAGE, _BASE_NAMESPACE, _UNBOUND):
            self.file.seek(start)
            return super().parse_R_object(references)
        nothing = RObject(RObjectInfo(RObjectType.NILVALUE, False, False, False, 0, 0), None, None)
        if kind == _RAW:
            self.parse_string(self.parse_int())
        elif kind == _BYTE_CODE:
            self.parse_int()
            self._skip_constant(_BYTE_CODE, references)
        elif kind == _PACKAGE:
            self.parse_int()
            self._parse_vector_value(references)
        if kind in (_PACKAGE, _WEAK_REFERENCE):
            references.append(nothing)
        if flags & _HAS_ATTRIBUTES:
            self.parse_R_object(references)
        return nothing

    def _pairlist(self, flags: int, references: list[RObject]) -> RObject:
        """Read a pairlist in a loop, since a workspace may have more objects than Python has levels of recursion."""
        members = []
        while flags & 0xFF == _PAIRLIST:
            if flags & _HAS_ATTRIBUTES:
                self.parse_R_object(references)
            tag = self.parse_R_object(references) if flags & _HAS_TAG else None
            members.append((tag, self.parse_R_object(references)))
            start, flags = self.file.tell(), self.parse_int()
        self.file.seek(start)
        rest = self.parse_R_object(references)
        for tag, member in reversed(members):
            rest = RObject(RObjectInfo(RObjectType.LIST, False, False, bool(tag), 0, 0), (member, rest), None, tag)
        return rest

    def _skip_constant(self, kind: int, references: list[RObject]) -> None:
        """A compiled function's code, or one of the constants that it uses."""
        if kind == _SHARED:
            self.parse_int()
            kind = self.parse_int()
        if kind == _SHARED_AGAIN:
            self.parse_int()
            return
        if kind in _PAIRS_WITH_ATTRIBUTES:
            self.parse_R_object(references)
        self.parse_R_object(references)  # the code, the pair's tag, or a plain constant
        parts = self.parse_int() if kind == _BYTE_CODE else 2 * (kind in (*_PAIRS, *_PAIRS_WITH_ATTRIBUTES))
        for _ in range(parts):
            self._skip_constant(self.parse_int(), references)
