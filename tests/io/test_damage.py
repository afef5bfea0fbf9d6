"""Damaged text gives a result or a diagnostic."""

import random
from contextlib import suppress

import pytest

from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.language.diagnostics import SpecText
from kimbal_dsl.plan.study import prepare_study

PIECES = [
    *"'\"{}[](),;|%@?=#\\ \t\n\r\0-.09é“",
    "1e999",
    "9" * 30,
    "nan",
    "@data",
    "date",
    "tune(",
    "let ",
    "try ",
]
FILES = {
    "dense.arff": "@relation r\n@attribute 'a b' numeric\n"
    "@attribute d date 'dd/MM/yyyy'\n@attribute s string\n"
    "@attribute c {'x y',z}\n@data\n1,01/02/2020,'it\\'s','x y'\n?,03/02/2020,b,z\n3,?,\"c,d\",z % note\n",
    "sparse.arff": "@relation r\n@attribute a real\n@attribute b real\n@attribute c {p,q}\n"
    "@data\n{0 1, 2 q}\n{}\n{1 2.5}\n",
    "keel.dat": "@relation r\n@attribute a real [0.0, 9.0]\n@attribute b integer[1,5]\n@attribute c {p, q}\n"
    "@inputs a, b\n@outputs c\n@data\n1.5, 2, p\n<null>, 3, q\n2.5, 4, q\n",
    "loose.csv": 'Title;;\na;d;y\n1,5;1 Jan 2020;p\n"2.000,5";2 Feb 2020;q\n'
    "3 €;;p\n4;3 Mar 2021 1:00 pm;q\nTotal;9;\n",
}
SPECS = [
    "data haberman(positive=died, skip=0) | resample none, ksi(k=auto) | fit bagging(trees=[5, 9])\n"
    "| eval gmean, auc cv=3 runs=2 | compare | expect gmean >= 50%",
    "let a = mine car(minsup=tune(1%, 5%)) | prune coverage # why\nlet b = try a\n"
    'data iris(drop=[], missing=["?"], delimiter=",", encoding="utf-8") | try a, b | eval f1 holdout=0.3',
]


def damaged(text, seed, count):
    rng = random.Random(seed)
    for _ in range(count):
        changed = text
        for _ in range(rng.randint(1, 3)):
            at, other = rng.randrange(len(changed) + 1), rng.randrange(len(text))
            piece = rng.choice(["", rng.choice(PIECES), text[other : other + rng.randint(1, 20)]])
            changed = changed[:at] + piece + changed[at + rng.choice([0, 0, 1, 1, 5, 30]) :]
        yield changed


@pytest.mark.parametrize("name", FILES)
def test_damaged_data(read, name):
    assert len(read(FILES[name], name).table) >= 3
    for text in damaged(FILES[name], 0, 400):
        with suppress(KimbalError):
            read(text, name).table.check()


@pytest.mark.parametrize("spec", SPECS)
def test_damaged_specs(spec):
    assert prepare_study(SpecText(spec)).trials
    for text in damaged(spec, 0, 200):
        try:
            prepare_study(SpecText(text))
        except KimbalError as error:
            assert error.message().strip()
