"""The tree of a user's SQL expression, with the precedence that Polars gives its operators."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from woodlot.export.lowering import Unsupported
from woodlot.runtime import sql

FLOAT_PATTERN = r"[-+]?(?:[0-9]{1,99}\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]{1,2})?"
"""The texts that are cast to a number. Longer ones might overflow, which is an error elsewhere."""

_PRECEDENCE = {"OR": 1, "AND": 2, "IS": 4, "LIKE": 5, "ILIKE": 5, "BETWEEN": 6, "IN": 6}
_PRECEDENCE |= dict.fromkeys(["=", "==", "<>", "!=", "<", "<=", ">", ">="], 6)
_PRECEDENCE |= {"+": 7, "-": 7, "*": 8, "/": 8, "%": 8, "||": 8}
_OF_NOT, _OF_SIGN = 3, 8
_CONSTANTS = {"TRUE": True, "FALSE": False, "NULL": None}
_SYNONYMS = {"==": "=", "!=": "<>", "MOD": "%", "POWER": "POW"}


@dataclass(frozen=True)
class Term:
    """An operator or function in upper case, "column" with its position, or "constant"."""

    name: str
    parts: tuple[Any, ...]


def parse_expression(text: str) -> Term:
    """Parse an expression. CASE becomes nested IFs, and BETWEEN two comparisons."""
    tokens = [found[0].strip() for found in sql.TOKEN.finditer(sql.rebuild(text)[0])]
    try:
        return _Parser(tokens).term()
    except (IndexError, ValueError):
        raise Unsupported("its expression has a form that only Polars reads") from None


def _term(name: str, *parts: Any) -> Term:
    return Term(_SYNONYMS.get(name, name), parts)


class _Parser:
    def __init__(self, tokens: list[str]) -> None:
        self._ahead = ["", *reversed(tokens)]

    def term(self, above: int = 0) -> Term:
        left = self._operand()
        while _PRECEDENCE.get(self._ahead[-2 if self._ahead[-1] == "NOT" else -1], 0) > above:
            is_negated = self._takes("NOT")
            operator = self._ahead.pop()
            is_negated |= operator == "IS" and self._takes("NOT")
            left = self._infix(operator, left)
            left = _term("NOT", left) if is_negated else left
        return left

    def _takes(self, token: str) -> bool:
        return self._ahead[-1] == token and bool(self._ahead.pop())

    def _then(self, token: str, above: int = 0) -> Term:
        """Return the term that ends at `token`."""
        term = self.term(above)
        if not self._takes(token):
            raise ValueError(token)
        return term

    def _list(self) -> list[Term]:
        terms = [self.term()]
        while (token := self._ahead.pop()) == ",":
            terms.append(self.term())
        if token != ")":
            raise ValueError(token)
        return terms

    def _infix(self, operator: str, left: Term) -> Term:
        precedence = _PRECEDENCE[operator]
        if operator == "IS":
            return _term(f"IS {self._ahead.pop()}", left)
        if operator == "IN" and self._takes("("):
            return _term("IN", left, *self._list())
        if operator == "BETWEEN":
            low, high = self._then("AND", precedence), self.term(precedence)
            return _term("AND", _term(">=", left, low), _term("<=", left, high))
        return _term(operator, left, self.term(precedence))

    def _operand(self) -> Term:
        token = self._ahead.pop()
        if token == "(":
            return self._then(")")
        if token == "NOT":
            return _term("NOT", self.term(_OF_NOT))
        if token in ("+", "-"):
            return _term("*", _term("constant", int(f"{token}1")), self.term(_OF_SIGN))
        if token == "CASE":
            return self._branches()
        if token in sql.FUNCTIONS and self._takes("("):
            return self._cast() if token.endswith("CAST") else _term(token, *self._list())
        if token[0] == "c":
            return _term("column", int(token[1:]))
        return _term("constant", _constant(token))

    def _branches(self) -> Term:
        if self._takes("WHEN"):
            return _term("IF", self._then("THEN"), self.term(), self._branches())
        if self._takes("ELSE"):
            return self._then("END")
        self._ahead.pop()
        return _term("constant", None)

    def _cast(self) -> Term:
        term, kind, _ = self._then("AS"), self._ahead.pop(), self._ahead.pop()
        if kind in ("DATE", "TIMESTAMP") and term.name == "constant":
            term = _term("constant", datetime.fromisoformat(str(term.parts[0])))
        return _term("CAST", term, _term("constant", kind))


def _constant(token: str) -> Any:
    if token[0] == "'":
        return token[1:-1].replace("''", "'")
    if token in _CONSTANTS:
        return _CONSTANTS[token]
    return 1.0 if token == "one" else int(token) if token.isdigit() else float(token)
