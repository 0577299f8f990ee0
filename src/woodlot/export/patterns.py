"""Restating Polars' regular expressions for RE2 (DuckDB, ONNX Runtime) and for PostgreSQL.

Three things differ between the engines, and each is removed exactly:

- Classes such as `\\w` and case folding. Polars is asked which characters each stands for.
- Word boundaries, which RE2 knows for ASCII only. The text gets a `MARK` at each beforehand.
- The choice among matches. PostgreSQL takes the longest, and the others the first that they try.
  Look-aheads forbid each later choice wherever an earlier one would succeed.
"""

import sys
from dataclasses import dataclass, replace
from functools import cache
from typing import Literal

import numpy as np
import polars as pl
import regex

from woodlot.export.lowering import Unsupported

Engine = Literal["re2", "postgres"]

MARK = "\ufdd0"
"""A noncharacter, which Unicode reserves for such uses."""
_TOKEN = regex.compile(
    r"""(?P<set>\[\^?\]?(?:\\.|(?&set)|[^\]])*\]) | \\[pPxuU]\{[^}]*\}
    | \\[pP]. | \\x.. | \\u.{4} | \\U.{8} | \\b\{ | \\.
    | \(\?P?<[^>]*> | \(\?[-a-zA-Z]*[:)] | (?:[*+?]|\{[0-9]+,?[0-9]*\})\?? | .""",
    regex.VERBOSE | regex.DOTALL,
)
_REPEATS = {"*": (0, None), "+": (1, None), "?": (0, 1)}
_ANCHORS = {"^": "^", r"\A": "^", "$": "$", r"\z": "$", r"\b": "boundary"}
_MAX_COUNT = 255
_MAX_LENGTH = 1_000_000


@dataclass(frozen=True)
class _Node:
    kind: str
    """"set", "sequence", "choice", "repeat", "group", or one of `_ANCHORS`."""
    parts: tuple["_Node", ...] = ()
    characters: str = ""
    least: int = 0
    most: int | None = None
    is_lazy: bool = False

    def holds(self, kind: str) -> bool:
        return self.kind == kind or any(part.holds(kind) for part in self.parts)

    @property
    def may_be_empty(self) -> bool:
        parts = [part.may_be_empty for part in self.parts]
        if self.kind == "repeat":
            return not self.least or parts[0]
        return any(parts) if self.kind == "choice" else self.kind != "set" and all(parts)


class Pattern:
    """A pattern of which one `group` is wanted. That is its only group once it is restated."""

    def __init__(self, source: str, group: int = 0) -> None:
        self._source, self._wanted, self._n_groups = source, group, 0
        self._tokens = [found[0] for found in _TOKEN.finditer(source)][::-1]
        self._tree = self._choice(set())
        self.needs_marks = self._tree.holds("boundary")
        self.may_be_empty = self._tree.may_be_empty

    def spelled(self, engine: Engine, any_match: bool = False) -> str:
        """Return the pattern for `engine`. With `any_match`, only whether it matches is kept."""
        self._engine = engine
        is_longest = engine == "postgres" and not any_match
        return self._unambiguous(self._tree, "") if is_longest else self._plain(self._tree, True)

    def _refusal(self, what: str) -> Unsupported:
        return Unsupported(f"its pattern {self._source!r} has {what}")

    def _choice(self, flags: set[str]) -> _Node:
        options: list[list[_Node]] = [[]]
        while self._tokens and (token := self._tokens.pop()) != ")":
            if token == "|":
                options.append([])
            elif token[0] in "*+?{":
                options[-1].append(self._repeat(options[-1].pop(), token))
            elif token[0] == "(" and token[-1] == ")":
                flags = self._with_flags(flags, token)
            else:
                options[-1].append(self._atom(token, flags))
        sequences = tuple(_Node("sequence", tuple(option)) for option in options)
        return _Node("choice", sequences) if len(sequences) > 1 else sequences[0]

    def _with_flags(self, flags: set[str], token: str) -> set[str]:
        on, _, off = token[2:-1].partition("-")
        if not set(on + off) <= set("is"):
            raise self._refusal("a flag other than i and s")
        return (flags | set(on)) - set(off)

    def _atom(self, token: str, flags: set[str]) -> _Node:
        if token in (r"\B", r"\<", r"\>", r"\b{"):
            raise self._refusal(token)
        if token in _ANCHORS:
            return _Node(_ANCHORS[token])
        if token[0] != "(":
            return _Node("set", characters=f"(?{''.join(sorted(flags))}:{token})")
        if token[-1] == ":":
            return self._choice(self._with_flags(flags, token))
        self._n_groups += 1
        kind = "group" if self._n_groups == self._wanted else "sequence"
        return _Node(kind, (self._choice(flags),))

    def _repeat(self, part: _Node, token: str) -> _Node:
        if token[0] in _REPEATS:
            least, most = _REPEATS[token[0]]
        elif counts := regex.match(r"\{([0-9]+)(,?)([0-9]*)", token):
            least = int(counts[1])
            most = int(counts[3]) if counts[3] else None if counts[2] else least
        else:
            raise self._refusal("a count with spaces")
        if max(least, most or 0) > _MAX_COUNT:
            raise self._refusal(f"a count over {_MAX_COUNT}")
        if most != 1 and (part.may_be_empty or part.holds("group")):
            raise self._refusal("a repeat of its group, or of something that may be empty")
        is_lazy = len(token) > 1 and token[-1] == "?"
        return _Node("repeat", (part,), least=least, most=most, is_lazy=is_lazy)

    def _plain(self, node: _Node, captures: bool = False) -> str:
        mark = _character(ord(MARK), self._engine)
        marks = f"{mark}*" if self.needs_marks else ""
        parts = [self._plain(part, captures) for part in node.parts]
        match node.kind:
            case "set":
                return marks + character_class(node.characters, self._engine)
            case "choice":
                return f"(?:{'|'.join(parts)})"
            case "repeat":
                count = f"{{{node.least},{'' if node.most is None else node.most}}}"
                return f"(?:{parts[0]}){count}{'?' * node.is_lazy}"
            case "group" | "sequence":
                return f"({parts[0]})" if captures and node.kind == "group" else "".join(parts)
        return {"^": "^", "$": f"{marks}$", "boundary": mark}[node.kind]

    def _unambiguous(self, node: _Node, rest: str) -> str:
        """Spell `node` so that, with `rest` after it, it matches in the preferred way alone."""
        spelled = ""
        match node.kind:
            case "group" | "sequence":
                for part in reversed(node.parts):
                    spelled, rest = (
                        self._unambiguous(part, rest) + spelled,
                        self._plain(part) + rest,
                    )
                spelled = f"({spelled})" if node.kind == "group" else spelled
            case "choice":
                options, earlier = [], ""
                for part in node.parts:
                    options.append(earlier + self._unambiguous(part, rest))
                    earlier += f"(?!{self._plain(part)}{rest})"
                spelled = f"(?:{'|'.join(options)})"
            case "repeat":
                spelled = self._unambiguous_repeat(node, rest)
            case _:
                spelled = self._plain(node)
        if len(spelled) > _MAX_LENGTH:
            raise self._refusal("too many choices")
        return spelled

    def _unambiguous_repeat(self, node: _Node, rest: str) -> str:
        (part,) = node.parts
        if node.most == 0:
            return ""
        others = replace(node, least=max(node.least - 1, 0), most=node.most and node.most - 1)
        again = _Node("sequence", (part, others))
        if node.least:
            return self._unambiguous(again, rest)
        if node.most is not None:
            options = (_Node("sequence"), again) if node.is_lazy else (again, _Node("sequence"))
            return self._unambiguous(_Node("choice", options), rest)
        once = self._unambiguous(part, self._plain(node) + rest)
        if node.is_lazy:
            return f"(?:(?!{rest}){once})*"
        return f"(?:{once})*(?!{self._plain(again)}{rest})"


@cache
def character_class(characters: str, engine: Engine) -> str:
    """Spell out which characters Polars matches with a pattern for one character."""
    runs = _all_characters().str.extract_all(f"(?:{characters})+")
    ends = [(ord(run[0]), ord(run[-1])) for run in runs.explode().drop_nulls()]
    if not ends:
        raise Unsupported(f"its pattern has {characters}, which matches nothing")
    spans = ["-".join(_character(code, engine) for code in dict.fromkeys(run)) for run in ends]
    return spans[0] if len(ends) == 1 and ends[0][0] == ends[0][1] else f"[{''.join(spans)}]"


def _character(code: int, engine: Engine) -> str:
    if code < 128 and chr(code).isalnum():
        return chr(code)
    if engine == "re2":
        return rf"\x{{{code:x}}}"
    return rf"\u{code:04x}" if code <= 0xFFFF else rf"\U{code:08x}"


@cache
def _all_characters() -> pl.Series:
    """Every character in order, in three texts: NUL, the surrogates and `MARK` are left out."""
    spans = (1, 0xD800), (0xE000, ord(MARK)), (ord(MARK) + 1, sys.maxunicode + 1)
    return pl.Series(
        [np.arange(*span, dtype="<u4").tobytes().decode("utf-32-le") for span in spans]
    )
