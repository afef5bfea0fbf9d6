"""Semantic checks on a pipeline: the order of its verbs, and the types that pass between its stages."""

from collections.abc import Sequence

from kimbal_dsl.language.diagnostics import DiagnosticCollector
from kimbal_dsl.language.syntax_tree import Word
from kimbal_dsl.language.verbs import VERBS
from kimbal_dsl.methods.declare import METHOD_VERBS, Method

# The output types that predict, after which only `decide` can follow.
TERMINAL_OUTPUTS = ("model", "labelling", "decision")


def check_stage_order(verbs: Sequence[Word], diagnostics: DiagnosticCollector) -> bool:
    """Report verbs that are out of order or repeated; give True if there are none."""
    valid = True
    seen: dict[str, None] = {}
    for word in verbs:
        verb = VERBS[word.text]
        later = next((name for name in seen if _must_precede(verb.name, name)), None)
        if later:
            diagnostics.add(
                word,
                f"`{verb.name}` cannot come after `{later}`",
                f"put `{verb.name}` first, before `{later}`",
            )
            valid = False
        elif verb.name in seen and not verb.repeats:
            fix = "give alternatives in one stage, with commas between them"
            diagnostics.add(word, f"`{verb.name}` may stand only once in a pipeline", fix)
            valid = False
        seen[verb.name] = None
    return valid


def _must_precede(verb: str, other: str) -> bool:
    """Whether `verb` belongs before `other`. The stages in a `try` are checked once it is expanded."""
    if "try" in (verb, other) and {verb, other} <= {"try", *METHOD_VERBS}:
        return False
    return VERBS[verb].rank < VERBS[other].rank


def needs_links(method: Method) -> bool:
    """Whether the method works only on a graph."""
    return method.takes == ("graph",)


def check_stage_types(chain: Sequence[tuple[Word, Method]], diagnostics: DiagnosticCollector) -> None:
    """Type check: report a method that cannot take what the one before it gives."""
    previous: Method | None = None
    for word, method in chain:
        input_type = previous.gives if previous else None
        current_name = f"`{method.verb} {method.name}`"
        previous_name = f"`{previous.verb} {previous.name}`" if previous else ""
        if method.gives == "decision":
            if input_type not in (*TERMINAL_OUTPUTS, "rules"):  # Rules imply a `vote`.
                diagnostics.add(word, f"{current_name} needs a model", "put `mine` or `fit` before `decide`")
        elif input_type in TERMINAL_OUTPUTS:
            fix = "remove one; to run both, name each with `let` and list them in `try`"
            diagnostics.add(
                word, f"{current_name} cannot follow {previous_name}, which gives a finished model", fix
            )
        elif input_type == "rules" and "rules" not in method.takes:
            fix = "remove one; to run both, name each with `let` and list them in `try`"
            diagnostics.add(word, f"{current_name} cannot take the rules that {previous_name} gives", fix)
        elif input_type != "rules" and method.takes == ("rules",):
            diagnostics.add(word, f"{current_name} needs rules", f"put `mine car` before `{method.verb}`")
        elif needs_links(method) and input_type not in (None, "graph"):
            diagnostics.add(
                word,
                f"{current_name} needs linked data, and {previous_name} gives a plain table",
                f"remove {previous_name}",
            )
        previous = method
