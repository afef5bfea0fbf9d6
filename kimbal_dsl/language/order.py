"""Whether stages can follow one another."""

from collections.abc import Sequence

from kimbal_dsl.language.diagnostics import Faults
from kimbal_dsl.language.tree import Word
from kimbal_dsl.language.verbs import VERBS
from kimbal_dsl.methods.declare import METHOD_VERBS, Method

FINISHED = ("model", "labelling")


def check_verbs(verbs: Sequence[Word], faults: Faults) -> bool:
    """Report verbs that are out of order or repeated; say whether all is well."""
    sound = True
    earliest: dict[str, None] = {}
    for word in verbs:
        verb = VERBS[word.text]
        later = next((name for name in earliest if _goes_before(verb.name, name)), None)
        if later:
            faults.add(
                word,
                f"`{verb.name}` cannot come after `{later}`",
                f"put `{verb.name}` first, before `{later}`",
            )
            sound = False
        elif verb.name in earliest and not verb.repeats:
            fix = "give alternatives in one stage, with commas between them"
            faults.add(word, f"`{verb.name}` may stand only once in a pipeline", fix)
            sound = False
        earliest[verb.name] = None
    return sound


def _goes_before(verb: str, other: str) -> bool:
    """`try` stands for stages of any kind, which are checked once they are written out."""
    if "try" in (verb, other) and {verb, other} <= {"try", *METHOD_VERBS}:
        return False
    return VERBS[verb].rank < VERBS[other].rank


def needs_links(method: Method) -> bool:
    return method.takes == ("graph",)


def check_flow(chain: Sequence[tuple[Word, Method]], faults: Faults) -> None:
    """Report a method that cannot take what the one before it gives."""
    previous: Method | None = None
    for word, method in chain:
        given = previous.gives if previous else None
        called = f"`{method.verb} {method.name}`"
        before = f"`{previous.verb} {previous.name}`" if previous else ""
        if given in FINISHED:
            fix = "remove one; to run both, name each with `let` and list them in `try`"
            faults.add(word, f"{called} cannot follow {before}, which gives a finished model", fix)
        elif given == "rules" and "rules" not in method.takes:
            fix = "remove one; to run both, name each with `let` and list them in `try`"
            faults.add(word, f"{called} cannot take the rules that {before} gives", fix)
        elif given != "rules" and method.takes == ("rules",):
            faults.add(word, f"{called} needs rules", f"put `mine car` before `{method.verb}`")
        elif needs_links(method) and given not in (None, "graph"):
            faults.add(
                word, f"{called} needs linked data, and {before} gives a plain table", f"remove {before}"
            )
        previous = method
