import pytest
from hypothesis import given
from hypothesis import strategies as st

from kimbal_dsl.language.completion import CompletionScope, analyze_words, complete, hover_help
from kimbal_dsl.language.syntax_tree import Word
from kimbal_dsl.methods.registry import registry
from kimbal_dsl.tui.widgets.highlight import highlight_spec

NAMES = CompletionScope(
    (Word("my data.csv", True), Word("pima")), ("age", "dose [mg]", "relapse"), ("no", "yes")
)


def apply_completions(marked):
    """Each text that a completion at `^` would leave."""
    offset, text = marked.index("^"), marked.replace("^", "")
    return [text[: c.span.start] + c.text + text[c.span.end :] for c in complete(text, offset, NAMES)]


@pytest.mark.parametrize(
    ("typed", "first"),
    [
        ("resa^", "resample"),
        ("data pima\n| mi^", "data pima\n| mine"),
        ("let a = resample none, ks^", "let a = resample none, ksi"),
        ("mine car(minc^", "mine car(mincount="),
        ("mine car(mins^xx=5%)", "mine car(minsup=5%)"),
        ("mine car(\n  minsup=5%,\n  maxl^", "mine car(\n  minsup=5%,\n  maxlen="),
        ("mine car(minsup=[5%, 1%], balance=t^)", "mine car(minsup=[5%, 1%], balance=true)"),
        ("mine car(minsup=tune(5%, 1%), maxl^", "mine car(minsup=tune(5%, 1%), maxlen="),
        ("resample ksi(k=a^", "resample ksi(k=auto"),
        ("eval gmean, pra^", "eval gmean, prauc"),
        ("eval gmean ru^", "eval gmean runs="),
        ("eval gmean group=re^", "eval gmean group=relapse"),
        ("expect gm^", "expect gmean"),
        ("compare ^", "compare baseline="),
        ("data pi^", "data pima"),
        ('data "my d^" | mine car', 'data "my data.csv" | mine car'),
        ('data "a.csv"(ta^', 'data "a.csv"(target='),
        ('data "a.csv"(drop=[age, do^])', 'data "a.csv"(drop=[age, "dose [mg]"])'),
        ("data pima(positive=Y^", "data pima(positive=yes"),
        ("let paper = mine car\ntry p^", "let paper = mine car\ntry paper"),
    ],
)
def test_the_first_completion(typed, first):
    assert apply_completions(typed)[0] == first


@pytest.mark.parametrize(
    "typed", ["# mi^", "mine car # min^", "let ^", "mine nothing(^", "mine car(minsup=5^"]
)
def test_nothing_is_offered(typed):
    assert apply_completions(typed) == []


def test_every_method_and_parameter_is_offered_but_not_twice():
    for verb, methods in registry().items():
        assert set(apply_completions(f"{verb} ^")) == {f"{verb} {name}" for name in methods}
        for name, method in methods.items():
            assert apply_completions(f"{verb} {name}(^") == [
                f"{verb} {name}({key}=" for key in method.parameters
            ]
    assert not any(text.count("minsup") > 1 for text in apply_completions("mine car(minsup=5%, ^"))


@pytest.mark.parametrize(
    ("typed", "title"),
    [
        ("mi^ne car", "mine"),
        ("mine car^", "mine car"),
        ("mine car(mins^up=5%)", "mine car › minsup"),
        ("mine car(minsup=5^%)", "mine car › minsup"),
        ("mine car(minsup=tu^ne(5%))", "tune"),
        ("eval gm^ean cv=3", "eval gmean"),
        ("eval gmean c^v=3", "eval › cv"),
        ("expect au^c > 0.5", "eval auc"),
        ("data pi^ma", "data"),
    ],
)
def test_help_is_on_the_word_at_the_cursor(typed, title):
    assert hover_help(analyze_words(typed.replace("^", "")), typed.index("^")).title == title


PIECES = 'let data mine car eval expect tune minsup x 5% " # ( ) [ ] , = | >= \\ \x1b é'.split()  # noqa: SIM905


@given(st.lists(st.sampled_from([*PIECES, " ", " ", "\n"]), max_size=14).map("".join))
def test_any_text_can_be_coloured_completed_and_explained(text):
    assert len(highlight_spec(text)) == len(text)
    found = analyze_words(text)
    for offset in range(len(text) + 1):
        hover_help(found, offset)
        assert all(
            0 <= c.span.start <= offset <= c.span.end <= len(text) for c in complete(text, offset, NAMES)
        )
