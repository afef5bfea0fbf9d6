"""The kernel for large files gives what Arrow and `csv` give, or gives up."""

import math
import random
from decimal import Decimal

import pytest
from numpy.testing import assert_array_equal

from kimbal_dsl.core import thread_pool
from kimbal_dsl.core.errors import KimbalError
from kimbal_dsl.io import delimited, plain
from kimbal_dsl.parsing import distinct

WORDS = [
    "a",
    "A",
    "seven 7",
    "eight888",
    "eight889",
    "Hà Nội",
    "a longer category",
    "b longer category",
    " a",
]
GAPS = ["", "", "?", "NA", "-999"]
SLIPS = [
    "lost",
    "1e400",
    "9007199254740993",
    " 5",
    "+5",
    "-",
    ".",
    "1.2.3",
    '"',
    'a"b',
    '"a""b"',
    '"a\nb"',
    "\r",
]
SLIPS += [
    "\n",
    "nan",
    "\0",
    "\udcff",
    "5.",
    "-.5",
    "1,5",
    '"1,5"',
    '""',
    '"NA"',
    "late word",
    "1.5e3",
    "0x10",
]
CELLS = [
    lambda rng: str(rng.randint(-50, 5000)),
    lambda rng: f"{rng.gauss(0, 100):.{rng.randint(0, 13)}f}",
    lambda rng: repr(rng.random() * 10 ** rng.randint(-8, 8)),
    lambda rng: rng.choice(WORDS),
    lambda rng: f"id{rng.getrandbits(40)}",
    lambda rng: f"2024-03-{rng.randint(10, 28)}",
]


def made(rng, slips):
    delimiter, mark = rng.choice([",.", ";,", "\t.", ";."])
    makers, quote, gaps = rng.choices(CELLS, k=rng.randint(1, 6)), rng.choice(["", '"']), rng.choice([0, 0.1])
    rows = [[f"c{at}" for at in range(len(makers))] + ["y"]]
    for _ in range(rng.randint(700, 900)):
        cells = [rng.choice(GAPS) if rng.random() < gaps else make(rng) for make in makers]
        rows.append([quote + cell.replace(".", mark) + quote for cell in [*cells, rng.choice("01")]])
    for _ in range(slips):
        rng.choice(rows[400:])[rng.randrange(len(makers) + 1)] = rng.choice(SLIPS)
    if slips and rng.random() < 0.1:
        rows.insert(500, rows[0])
    end = rng.choice(["\n", "\r\n"])
    text = rng.choice(["", "\ufeff", f"A title{end}"]) + end.join(map(delimiter.join, rows))
    return (text + end * rng.randint(0, 2)).encode(errors="surrogateescape")


@pytest.mark.parametrize("slips", [0, 1])
def test_the_kernel_changes_no_result(read, monkeypatch, slips, files=50):
    monkeypatch.setattr(plain, "_BLOCK_BYTES", 700)
    monkeypatch.setattr(thread_pool, "_ROWS_PER_THREAD", 100)
    read_plain, taken = plain.read_plain, []
    monkeypatch.setattr(plain, "read_plain", lambda *given: taken.append(read_plain(*given)) or taken[-1])

    def outcome(content, least_bytes, options):
        monkeypatch.setattr(delimited, "_WORTH_A_KERNEL", least_bytes)
        monkeypatch.setattr(distinct, "MANY", least_bytes + 10)
        try:
            data = read(content, **options)
        except KimbalError as error:
            return error.cause, (), ()
        return (data.report, data.table.schema), data.table.X, data.table.y

    for seed in range(files):
        rng = random.Random(seed)
        content, options = made(rng, slips), rng.choice([{}, {"missing": ("-999", "?", "NA")}])
        ours, theirs = outcome(content, 0, options), outcome(content, 10**9, options)
        assert ours[0] == theirs[0], seed
        assert_array_equal(ours[1], theirs[1])
        assert_array_equal(ours[2], theirs[2])
    assert len(taken) > files * (0.2 if slips else 0.9)


def test_long_decimals_round_as_python_does(read, monkeypatch, rows=20_000):
    monkeypatch.setattr(delimited, "_WORTH_A_KERNEL", 0)
    monkeypatch.setattr(delimited._File, "_by_arrow", None)
    rng, cells = random.Random(0), []
    for _ in range(rows):
        low = rng.choice([rng.random(), 1.0]) * 2.0 ** rng.randint(-20, 45)
        halfway = (Decimal(low) + Decimal(math.nextafter(low, rng.choice([0, math.inf])))) / 2
        cells.append(f"{rng.choice([halfway, -Decimal(low)]):.{rng.randint(1, 24)}f}")
    X = read("x,y\n" + "".join(f"{cell},{at % 2}\n" for at, cell in enumerate(cells))).table.X
    assert X[:, 0].tolist() == list(map(float, cells))


@pytest.mark.parametrize("odd", ["k7", "", "?", "NA", "K7", "k7.", " k7", "Kz", "é1"])
def test_many_keys_are_sorted_and_merged_as_a_few_are(read, monkeypatch, odd):
    keys = [f"{'kL'[at % 2]}{at * 37 % 1501}" for at in range(3002)]
    text = "key,y\n" + "".join(f"{key},{at % 2}\n" for at, key in enumerate([*keys, odd]))
    quick = read(text, keep=("key",))
    monkeypatch.setattr(distinct, "MANY", 10**9)
    slow = read(text, keep=("key",))
    assert (quick.table.schema, quick.report) == (slow.table.schema, slow.report)
    assert_array_equal(quick.table.X, slow.table.X)
