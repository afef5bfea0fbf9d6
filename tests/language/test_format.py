import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import kimbal_dsl as kim
from kimbal_dsl.language.diagnostics import SpecText
from kimbal_dsl.language.formatter import LINE_WIDTH, format_source
from kimbal_dsl.language.lexer import tokenize
from kimbal_dsl.language.syntax_tree import (
    Argument,
    Call,
    Comparison,
    List,
    Number,
    SpecNode,
    Stage,
    Statement,
    Word,
)

names = st.sampled_from(["a", "mine", "letter", "kr-vs-kp", "tuổi", "e5", "x.y", "a_rather_long_name"]).map(
    Word
)
texts = st.text(
    st.sampled_from("a #|\\\"'“”,=()[]%1é\t") | st.characters(exclude_characters="\r\n"), max_size=6
)
words = names | texts.map(Word.of) | st.sampled_from(["let", "1", "10%", "1e5", ""]).map(Word.of)
numbers = (
    st.integers().map(str) | st.floats(allow_nan=False, allow_infinity=False).map(repr) | st.just("12.5%")
).map(Number.read)


def tuples_of(items, min_size=0, max_size=3):
    return st.lists(items, min_size=min_size, max_size=max_size).map(tuple)


def arguments(values, min_size=0):
    return tuples_of(st.builds(Argument, names | st.none(), values), min_size)


values = st.recursive(
    words | numbers,
    lambda inner: st.builds(List, tuples_of(inner)) | st.builds(Call, names, arguments(inner, 1)),
    max_leaves=4,
)
items = st.builds(Call, words, arguments(values)) | st.builds(
    Comparison, names, st.sampled_from([">=", "=="]), numbers
)
stages = st.builds(
    Stage, names, tuples_of(items, max_size=2), tuples_of(st.builds(Argument, names, values), max_size=2)
)
specs = st.builds(
    SpecNode, tuples_of(st.builds(Statement, tuples_of(stages, 1), names | st.none()), max_size=2)
)


def fmt(text):
    return format_source(SpecText(text))


def comments(text):
    return [token.rstrip() for token in tokenize(text, keep_layout=True) if token.type == "COMMENT"]


def scramble_layout(spec, random):
    """The spec's text with spaces, breaks and comments wherever the language allows them."""
    tokens = list(tokenize(str(spec)))
    text, depth = random.choice(["", "\n", "# top\n\n"]), 0
    for index, (token, following) in enumerate(zip(tokens, [*tokens[1:], None], strict=False)):
        depth += (token in ("(", "[")) - (token in (")", "]"))
        may_break = depth or token in ("|", ",", "=", "\n") or following in ("|", "\n", None)
        gaps = [" ", "  "]
        if may_break:
            gaps += ["\n", f" # c{index} \n", f"\n\n  #d{index} | x\n", f"#e{index}\n#f\n\n\n"]
        text += token + random.choice(gaps + [" "] * 6)
    return text


@settings(max_examples=150)
@given(specs, st.randoms(use_true_random=True))
def test_text_round_trips_and_fmt_keeps_meaning_and_comments(spec, random):
    assert kim.parse(str(spec)) == spec
    text = scramble_layout(spec, random)
    tidy = fmt(text)
    assert kim.parse(tidy) == kim.parse(text) == spec
    assert comments(tidy) == comments(text)
    assert fmt(tidy) == tidy


def test_the_layout():
    messy = (
        "\n\n# Title\n\n\nlet  a=fit tree( )   # short\ndata “x.csv”( drop = [a,b,] )|\ntry a | # why\n"
        "# how\n eval gmean,auc,cv = 10\ndata iris\n|fit tree\n\n# end"
    )
    assert fmt(messy) == (
        '# Title\n\nlet a = fit tree  # short\ndata "x.csv"(drop=[a, b])\n| try a  # why\n'
        "# how\n| eval gmean, auc cv=10\ndata iris | fit tree\n\n# end\n"
    )


def test_long_stages_fit_a_mail():
    tidy = fmt(
        f'data "a.csv"(sha256="{"0" * 64}", drop=[{"column, " * 30}]) | mine car(minsup=[{"1%, " * 40}])'
    )
    assert max(map(len, tidy.splitlines())) <= LINE_WIDTH
    assert not re.search(" $", tidy, re.MULTILINE)


def test_the_command(kimbal, tmp_path):
    spec, faulty = tmp_path / "a.kim", tmp_path / "b.kim"
    spec.write_text("fit  tree|eval auc")
    spec.chmod(0o600)
    faulty.write_text("fit tree(")
    assert (kimbal("fmt", "--check", spec).status, spec.read_text()) == (1, "fit  tree|eval auc")
    assert kimbal("fmt", faulty, spec).status == 2
    assert (faulty.read_text(), spec.read_text()) == ("fit tree(", "fit tree | eval auc\n")
    assert spec.stat().st_mode & 0o777 == 0o600
    assert kimbal("fmt", "--check", spec).status == 0


@pytest.mark.parametrize("text", ["", "# alone\n"])
def test_a_spec_without_statements(text):
    assert fmt(text) == text
