"""The labels that say yes and no."""

_YES = "yes y true t 1 1.0 +1 positive pos ja wahr oui vrai si sí sim tak да 是 はい"
_NO = "no n false f 0 0.0 -1 -1.0 negative neg nein nee nej falsch non faux não nie нет 否 いいえ"
_ANSWERS = dict.fromkeys(_YES.split(), True) | dict.fromkeys(_NO.split(), False)


def read_answer(label: object) -> bool | None:
    """Return True for a yes, False for a no, and None for any other label."""
    return _ANSWERS.get(str(label).strip().casefold())
