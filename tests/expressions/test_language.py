"""The syntax of `where` and `derive`, and their place in the formatter, completion and the builder."""

import pytest

import kimbal_dsl as kim
from kimbal_dsl.language.completion import CompletionScope, analyze_words, complete, hover_help
from kimbal_dsl.language.diagnostics import SpecError, SpecText
from kimbal_dsl.language.expression_parser import parse_derivations
from kimbal_dsl.language.formatter import LINE_WIDTH, format_source
from kimbal_dsl.tui.widgets.highlight import highlight_spec


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("where a-b*c>-1", "where (a - (b * c)) > (-1)"),
        ("where a - b - c / d / e > 0", "where ((a - b) - ((c / d) / e)) > 0"),
        ("where -a ** 2 ^ -b < 1", "where -(a ^ (2 ^ (-b))) < 1"),
        ("where NOT a == 1 AND b Or c", "where ((not (a == 1)) and b) or c"),
        ("where a not in (1, 2,) and b <> “x”", 'where (a not in [1, 2]) and (b != "x")'),
        ("where `a` + 1 is not missing", "where (a + 1) is not missing"),
        ("where a > 1 # why\n\n  and\n b\n + 1 < 2\n| fit nb", "where a > 1 and b + 1 < 2 | fit nb"),
        ("derive a = min(\nb,\nc\n),\n d = 1 |\nfit nb", "derive a = min(b, c), d = 1 | fit nb"),
    ],
)
def test_precedence_and_layout(written, meant):
    assert kim.parse(written) == kim.parse(meant)


def test_a_line_that_cannot_go_on_with_an_expression_starts_a_statement():
    spec = kim.parse("data a | where x > 1\nwhere order\n\ndata kr-vs-kp | fit nb")
    assert list(map(str, spec.statements)) == [
        "data a | where x > 1",
        "where order",
        "data kr-vs-kp | fit nb",
    ]


@pytest.mark.parametrize(
    "text",
    [
        "let where = fit nb\ntry where,\n derive",
        "data where(drop=[and,\nwhere, a-b])",
        "eval auc\n where=a-b",
    ],
)
def test_the_verbs_are_plain_names_elsewhere(text):
    spec = kim.parse(text)
    assert all(stage.verb.text not in ("where", "derive") for s in spec.statements for stage in s.stages)


def test_backticks_hold_any_name():
    [derivation] = parse_derivations("`a ``b` = `c | d # e` + `and` + tuổi.x  # note")
    assert derivation.name == "a `b"
    assert derivation.expression.column_names() == ["c | d # e", "and", "tuổi.x"]
    assert parse_derivations(str(derivation)) == (derivation,)


@pytest.mark.parametrize(
    ("text", "marked", "words"),
    [
        ("where a = 3", "=", "write `==`"),
        ("where 1 < a <= 2", "<=", "cannot be chained"),
        ("where a is null", "null", "is missing"),
        ("where a > 1 & b", "&", "write `and`"),
        ("where a > 1 fit nb", "fit", "put `|` before"),
        ("derive a + 1", "a", "name = expression"),
        ("derive a = (b\ndata iris", "(", "never closed"),
        ("derive a = b.c().d()", ".", "cannot stand here"),
        ("where " + "(" * 30 + "a" + ")" * 30, "(", "20 deep"),
        ("where " + "-" * 3000 + "a", "-" * 3000 + "a", "64 operations deep"),
        ("where a in [" + "1," * 5000 + "]", "a in [" + "1," * 5000 + "]", "5,000 parts"),
    ],
    ids=lambda value: value[:20],
)
def test_syntax_errors_have_a_caret_and_a_fix(text, marked, words):
    with pytest.raises(SpecError) as caught:
        kim.parse(text)
    [fault] = caught.value.diagnostics
    assert text[slice(*fault.span)] == marked
    assert words in fault.reason + fault.fix


def test_the_formatter_wraps_expressions_and_keeps_comments_and_brackets():
    codes = ", ".join(f'"code {number}"' for number in range(12))
    text = (
        f"data a|where (x>1 and y<2) # both\n or z in [{codes}]\n# new\n|derive r=a/b, # ratio\n"
        f"total={'+'.join(f'item_{number}' for number in range(20))}|fit nb"
    )
    formatted = format_source(SpecText(text))
    assert formatted.startswith("data a\n| where (x > 1 and y < 2)  # both\n  or z in [")
    assert "\n# new\n| derive r = a / b,  # ratio\n  total = item_0 + item_1" in formatted
    assert max(map(len, formatted.splitlines())) <= LINE_WIDTH
    assert kim.parse(formatted) == kim.parse(text)
    assert format_source(SpecText(formatted)) == formatted


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("where 1-ag", ["where 1-age"]),
        ("where net", ["where `net pay`"]),
        ("where `ne", ["where `net pay`"]),
        ("derive x = we", ["derive x = weekday("]),
        ("derive ltv = 1 | where lt", ["derive ltv = 1 | where ltv"]),
        ("where age an", ["where age and"]),
        ("where age is mi", ["where age is missing"]),
        ('where age == "ag', []),
        ("derive ag", []),
        ("where age > 1 | fit logi", ["where age > 1 | fit logistic"]),
        ("data a | wher", ["data a | where"]),
        ("data a | where", ["data a | where"]),
    ],
)
def test_completion(text, expected):
    found = complete(text, len(text), CompletionScope(columns=("age", "net pay")))
    assert [text[: item.span.start] + item.text for item in found] == expected


def test_a_derived_column_is_offered_as_the_target():
    text = "data a(target=b) | derive bad = x > 1"
    assert [item.text for item in complete(text, text.index(")"), CompletionScope())] == ["bad"]


def test_hover_and_highlighting():
    text = 'derive d = days(a, b) > 3 and c == "x"'
    assert hover_help(analyze_words(text), text.index("days")).example == "derive new = days(from, to)"
    styles = {text[span.start : span.end]: span.style for span in highlight_spec(text).spans}
    assert styles == {
        "derive": "bold magenta",
        "d": "cyan",
        "days": "blue",
        "3": "yellow",
        "and": "magenta",
        '"x"': "green",
    }


def test_the_builder_says_what_the_text_does():
    built = kim.where("age >= 21") | kim.derive("a = b - 1", **{"c d": "log(a)"}) | kim.fit.nb()
    assert built == kim.parse("where age >= 21 | derive a = b - 1, `c d` = log(a) | fit nb")
    with pytest.raises(kim.KimbalError, match="write `log"):
        kim.derive(a="ln(b)")
    with pytest.raises(kim.KimbalError, match="expressions alone"):
        kim.where("a > 1 | fit nb")
