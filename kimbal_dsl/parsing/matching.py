"""Matches the text of new cells to known categories."""

from collections.abc import Sequence

from kimbal_dsl.parsing.spelling import BOOLEAN_WORDS, LARGEST_EXACT, fold_case, parse_plain_number, tidy


def match_categories(texts: Sequence[str], known: Sequence[str]) -> list[int]:
    """Each text's place in `known`, or -1. If need be, `1.0` finds `1`, and `YES` or `true` finds `Yes`.

    `501` finds `00501`, unless the known codes differ in length, so that their zeros tell them apart.
    """
    exact = {text: position for position, text in enumerate(known)}
    if all(text in exact for text in texts):
        return [exact[text] for text in texts]
    digits = [text for text in known if text.isdecimal()]
    zeros_count = len(set(map(len, digits))) > 1 and any(text[0] == "0" != text for text in digits)
    truths = BOOLEAN_WORDS | {"t": "1", "f": "0"}
    is_flag = sorted(truths.get(text.lower(), text) for text in known) == ["0", "1"]

    def meaning(text: str) -> float | str:
        text = tidy(text)
        text = truths.get(fold_case(text).lower(), text) if is_flag else text
        if (number := parse_plain_number(text)) is None or abs(number) >= LARGEST_EXACT:
            return fold_case(text)
        return text.removesuffix(".0") if zeros_count else number

    loose: dict[float | str, int] = {}
    for text, position in exact.items():
        key = meaning(text)
        loose[key] = -1 if key in loose else position
    return [exact[text] if text in exact else loose.get(meaning(text), -1) for text in texts]
