"""Random expressions, each as text and as a plain Python function of one row. None is a missing cell."""

import math
import operator
from datetime import datetime, timedelta

EPOCH = datetime(1970, 1, 1)
GRADES = ["A", "B", "C", "D"]
COMPARISONS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


def draw_rows(rng, count, towns):
    """Columns with gaps, zeros and ties."""
    draws = {
        "a": lambda: rng.randint(-3, 5),
        "b": lambda: rng.choice([0, 0.3, 2.5, -1.5, 1000, round(rng.uniform(-9, 9), 2)]),
        "net pay": lambda: rng.uniform(0, 50),
        "flag": lambda: rng.randint(0, 1),
        "smoker": lambda: rng.choice(["yes", "no"]),
        "town": lambda: rng.choice(towns),
        "ship_to": lambda: rng.choice(towns),
        "grade": lambda: rng.choice(GRADES),
        "start": lambda: datetime(1999, 12, 1) + timedelta(days=rng.randint(0, 120)),
        "end": lambda: datetime(1895, 1, 1) + timedelta(hours=rng.randint(0, 1_900_000)),
    }
    return [
        {name: None if rng.random() < 0.1 else draw() for name, draw in draws.items()} for _ in range(count)
    ]


def strict(function, *operands):
    """The function of the operands: missing if one is, or if the result is no finite number."""

    def compute(row):
        values = [operand(row) for operand in operands]
        try:
            result = None if None in values else function(*values)
        except (ArithmeticError, ValueError):
            return None
        return None if isinstance(result, float) and not math.isfinite(result) else result

    return compute


def column(name):
    return (f"`{name}`" if " " in name else name), lambda row: row[name]


def constant(text, value):
    return text, lambda row: value


def days(start, end):
    return (end - EPOCH).total_seconds() / 86400 - (start - EPOCH).total_seconds() / 86400


def round_half_away(value):
    return math.copysign(math.floor(abs(value) * 10 + 0.5) / 10, value)


BINARY = {
    "({} + {})": operator.add,
    "({} - {})": operator.sub,
    "({} * {})": operator.mul,
    "({} / {})": operator.truediv,
    "min({}, {})": min,
    "max({}, {})": max,
    "mod({}, {})": lambda x, y: x - y * math.floor(x / y),
}
UNARY = {
    "(-{})": operator.neg,
    "abs({})": abs,
    "floor({})": math.floor,
    "ceil({})": math.ceil,
    "round({}, 1)": round_half_away,
    "sqrt({})": math.sqrt,
}
# Engines differ in their last bits, so these stand only at the top, where no comparison magnifies that.
INEXACT = {
    "log({})": math.log,
    "log10({})": math.log10,
    "exp({})": math.exp,
    "({}) ^ {}": math.pow,
}
FIELDS = {
    "year({})": lambda moment: moment.year,
    "month({})": lambda moment: moment.month,
    "day({})": lambda moment: moment.day,
    "weekday({})": lambda moment: moment.isoweekday(),
    "hour({})": lambda moment: moment.hour,
}


class Generator:
    """Draws (text, function) pairs. `derived` holds earlier columns' names by type."""

    def __init__(self, rng):
        self.rng = rng
        self.derived = {"number": [], "condition": [], "text": []}

    def apply(self, table, draw, depth):
        template = self.rng.choice(list(table))
        operands = [draw(depth - 1) for _ in range(template.count("{}"))]
        return template.format(*(text for text, _ in operands)), strict(
            table[template], *(f for _, f in operands)
        )

    def choice_between(self, draw, depth):
        """`if` or `coalesce`."""
        (a, first), (b, second) = draw(depth - 1), draw(depth - 1)
        if self.rng.random() < 0.3:
            return f"coalesce({a}, {b})", lambda row: second(row) if first(row) is None else first(row)
        if self.rng.random() < 0.2:
            b, second = constant("missing", None)
        text, holds = self.condition(depth - 1)
        return (
            f"if({text}, {a}, {b})",
            lambda row: None if holds(row) is None else (first if holds(row) else second)(row),
        )

    def inexact(self, depth):
        return self.apply(INEXACT, self.number, depth)

    def number(self, depth):
        rng, pick = self.rng, self.rng.random()
        if depth <= 0 or pick < 0.1:
            if rng.random() < 0.25:
                return constant(
                    *rng.choice([("0", 0.0), ("2", 2.0), ("0.3", 0.3), ("7%", 0.07), ("-1.5", -1.5)])
                )
            text, value = column(rng.choice(["a", "b", "net pay", "flag", *self.derived["number"]]))
            return text, strict(float, value)
        if pick < 0.5:
            text, value = self.apply(BINARY, self.number, depth)
        elif pick < 0.65:
            text, value = self.apply(UNARY, self.number, depth)
        elif pick < 0.8:
            text, value = self.apply(FIELDS | {"days({}, {})": days}, self.date, depth)
        elif pick < 0.87:
            text, value = self.apply({"({} + {})": operator.add}, self.condition, depth)
        else:
            text, value = self.choice_between(self.number, depth)
        return text, strict(float, value)

    def date(self, depth):
        if depth <= 0 or self.rng.random() < 0.6:
            return column(self.rng.choice(["start", "end"]))
        if self.rng.random() < 0.5:
            return self.apply({"min({}, {})": min, "max({}, {})": max}, self.date, depth)
        return self.choice_between(self.date, depth)

    def text(self, depth):
        if depth > 0 and self.rng.random() < 0.5:
            return self.choice_between(self.text, depth)
        if self.rng.random() < 0.3:
            return constant(*self.rng.choice([('"Hue"', "Hue"), ('"it\'s"', "it's")]))
        return column(self.rng.choice(["town", "ship_to", "grade", *self.derived["text"]]))

    def condition(self, depth):
        rng, pick = self.rng, self.rng.random()
        sign = rng.choice(list(COMPARISONS))
        compare = COMPARISONS[sign]
        if depth <= 0 or pick < 0.2:
            town, ship_to, grade, start, smoker, flag = (
                column(name)[1] for name in ("town", "ship_to", "grade", "start", "smoker", "flag")
            )
            return rng.choice(
                [
                    ('(town in ["Hue", "Lima"])', strict(lambda text: text in ("Hue", "Lima"), town)),
                    ('(ship_to != "Oslo")', strict(lambda text: text != "Oslo", ship_to)),
                    ("(town == ship_to)", strict(operator.eq, town, ship_to)),
                    (f'(grade {sign} "B")', strict(lambda text: compare(text, "B"), grade)),
                    (
                        f'(start {sign} "2000-02-29")',
                        strict(lambda d: compare(d, datetime(2000, 2, 29)), start),
                    ),
                    ("(not smoker)", strict(lambda text: text == "no", smoker)),
                    ("(flag and true)", strict(bool, flag)),
                    *map(column, self.derived["condition"]),
                ]
            )
        if pick < 0.45:
            return self.apply({f"({{}} {sign} {{}})": compare}, self.number, depth)
        if pick < 0.52:
            return self.apply(
                {"({} not in [0, 2, -1.5])": lambda x: x not in (0, 2, -1.5)}, self.number, depth
            )
        if pick < 0.6:
            text, value = self.text(depth - 1)
            either = lambda row: value(row) or row["town"]  # noqa: E731
            return f'(coalesce({text}, town) in ["Hue", "Lima"])', strict(
                lambda t: t in ("Hue", "Lima"), either
            )
        if pick < 0.7:
            text, value = rng.choice([self.number, self.text, self.date, self.condition])(depth - 1)
            return f"({text} is missing)", lambda row: value(row) is None
        if pick < 0.75:
            return self.apply({"(not {})": operator.not_}, self.condition, depth)
        if pick < 0.8:
            return self.choice_between(self.condition, depth)
        (a, first), (b, second), decides = (
            self.condition(depth - 1),
            self.condition(depth - 1),
            rng.random() < 0.5,
        )

        def kleene(row):
            values = first(row), second(row)
            return decides if decides in values else None if None in values else not decides

        return f"({a} {'or' if decides else 'and'} {b})", kleene
