"""Seeded scenarios: a table, a model, one way to store the training rows and several to store new rows."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

import kimbal_dsl as kim
from tests.sql.storage import FRAMES, draw_feature, pick, store_column

TRAINING_ROWS = 240
NEW_ROWS = 120
NEW_LAYOUTS = 3
PIPELINES = (
    "fit tree(prune=false)",
    "mine car(minsup=3%, minconf=50%, maxlen=2, balance=true) | vote first",
    "mine boost(rules=6)",
    "mine car(minsup=5%, minconf=40%, maxlen=2, balance=true) | vote weighted",
    "fit logistic",
    "mine car(minsup=5%, minconf=40%, maxlen=2, balance=true) | vote chi2",
    "fit tree",
)
CLASSES = ("no", "y'es", "may\\be")
TARGET = "outcome"
NAMES = ("Age", "dose [mg]", "o'clock", 'the "x"', "select", "a.b", "größe", "50%", "x1", "points", "risk")
EXTRA_NAMES = ("points", "risk", "logit", "prediction", "why", "p_no", "order", "data", "a`b", TARGET)


@dataclass(frozen=True)
class Layout:
    """How rows are stored.

    `forms` gives each column's form, in the table's order, and `missing` how it writes an empty cell.
    `ending` is that of the file, and `frame` a key of FRAMES. `absent` columns are left out of files and
    databases.
    """

    forms: dict
    missing: dict
    ending: str = ".parquet"
    frame: str = "pandas"
    extras: tuple = ()
    absent: tuple = ()


@dataclass(frozen=True)
class Scenario:
    """`expected` has the class of each new row, from a model that saw only clean values on both sides.

    `tested` names the columns that this model uses. `on_threshold` counts the new rows with a cell that
    equals one of its thresholds.
    """

    seed: int
    pipeline: str
    features: dict
    training_rows: dict
    labels: list
    new_rows: dict
    expected: list
    tested: set
    on_threshold: int
    training: Layout
    scoring: tuple

    def form(self, layout, name):
        return self.features[name].forms[layout.forms[name]]

    def decimal_mark(self, layout):
        return "," if any(self.form(layout, name).mark == "," for name in layout.forms) else "."

    def table(self, layout, rows):
        return _store(self.features, layout, rows)

    def frame(self, layout, rows):
        """The estimator takes no `missing=`, and needs every column."""
        missing = {name: "null" if way == "code" else way for name, way in layout.missing.items()}
        return FRAMES[layout.frame](self.table(replace(layout, missing=missing, absent=()), rows))

    def training_frame(self):
        """The estimator takes no `categorical=` or `ordered=` either, so the frame's types declare them."""
        declared = {"code": "dictionary", "ordinal": "ordered"}
        forms = {
            name: declared.get(self.features[name].kind, form) for name, form in self.training.forms.items()
        }
        return self.frame(replace(self.training, forms=forms), self.training_rows)

    def describe(self, layout):
        """What a failure's message needs."""
        columns = "; ".join(
            f"{name} ({self.features[name].kind}): {self.training.forms[name]}/{self.training.missing[name]}"
            f" -> {form}/{layout.missing[name]}"
            for name, form in layout.forms.items()
        )
        return (
            f"seed {self.seed}, `{self.pipeline}`, {self.training.ending} or {self.training.frame} -> "
            f"{layout.ending} or {layout.frame}; {columns}; extra {layout.extras}, absent {layout.absent}"
        )


def _store(features, layout, rows):
    columns = {
        name: store_column(features[name], features[name].forms[form], rows[name], layout.missing[name])
        for name, form in layout.forms.items()
        if name not in layout.absent
    }
    count = len(next(iter(rows.values())))
    return pa.table({**{name: np.arange(count) % 17 * 100 for name in layout.extras}, **columns})


def clean_layout(features):
    forms = {name: feature.clean_form for name, feature in features.items()}
    return Layout(forms, dict.fromkeys(features, "null"))


def _draw_layout(rng, features, training=None):
    """A layout for training; or, given that, for new rows, whose columns often keep their form."""
    # One file has one decimal mark, which each column of numbers must be able to take.
    marks = [{form.mark for form in feature.forms.values() if form.trains} for feature in features.values()]
    mark = "," if all(found & {",", None} for found in marks) and rng.random() < 0.25 else "."
    forms, missing = {}, {}
    for name, feature in features.items():
        options = [
            key
            for key, form in feature.forms.items()
            if form.mark in (mark, None) and (training or form.trains)
        ]
        familiar = [key for key in options if feature.forms[key].is_plain]
        if training and training.forms[name] in options:
            familiar += [training.forms[name]] * 3
        forms[name] = pick(
            rng, familiar if familiar and rng.random() < (0.85 if training else 0.3) else options
        )
        takes_code = feature.kind == "measurement" and (not training or training.missing[name] == "code")
        missing[name] = pick(rng, ("null", "word", "word", "code") if takes_code else ("null", "word"))
    has_duration = any(feature.kind == "duration" for feature in features.values())
    ending = ".parquet" if has_duration else pick(rng, (".csv", ".parquet"))
    return Layout(forms, missing, ending, pick(rng, FRAMES))


def _draw_new_layout(rng, features, training, tested):
    layout = _draw_layout(rng, features, training)
    extras = [name for name in EXTRA_NAMES if name not in features and rng.random() < 0.3]
    absent = [name for name in features if name not in tested and rng.random() < 0.5]
    forms = {name: layout.forms[name] for name in rng.permutation(list(features)).tolist()}
    # Without a second column, an empty cell of a CSV file would be a blank line.
    return replace(layout, forms=forms, extras=(*extras, "branch"), absent=tuple(absent))


def _draw_training_rows(rng, features, classes):
    """Rows, and labels that depend on every feature but the last."""
    rows, score = {}, rng.normal(size=TRAINING_ROWS) * 0.15
    for position, (name, feature) in enumerate(features.items()):
        indices = rng.integers(len(feature.levels), size=TRAINING_ROWS)
        is_missing = rng.random(TRAINING_ROWS) < pick(rng, (0, 0.08))
        rows[name] = [None if gap else feature.levels[i] for i, gap in zip(indices, is_missing, strict=True)]
        if position < len(features) - 1:
            effect = np.where(is_missing, rng.random(), indices / (len(feature.levels) - 1))
            score += pick(rng, (-1, 1)) * effect / (2 * effect.std()) ** 0.5
    cuts = np.quantile(score, (0.65,) if classes == 2 else (0.45, 0.78))
    return rows, [CLASSES[index] for index in np.searchsorted(cuts, score)]


def _thresholds(model, names):
    """The thresholds of each column that the model tests. A linear model tests all, and has none."""
    if ensembles := getattr(model.pipeline_.model, "ensembles", None):
        columns, cuts = (
            np.concatenate([getattr(t, part) for t in ensembles]) for part in ("column", "threshold")
        )
        return {
            names[column]: np.unique(cuts[columns == column]) for column in model.pipeline_.input_columns()
        }
    rules = model.pipeline_.model.rule_table()
    if rules is None:
        return {name: np.array([]) for name in names}
    conditions = rules.conditions
    bounds = np.stack([conditions.value, conditions.upper])
    return {
        names[column]: np.unique(bounds[:, conditions.column == column])
        for column in np.unique(conditions.column)
    }


def _draw_new_column(rng, feature, thresholds):
    """Values, of which half lie on or next to a threshold; and the mask of those on one."""
    indices, is_on = rng.integers(len(feature.grid), size=NEW_ROWS), np.zeros(NEW_ROWS, bool)
    is_missing = rng.random(NEW_ROWS) < pick(rng, (0, 0.1))
    if feature.positions and len(thresholds):
        nearest = np.searchsorted(feature.positions, rng.choice(thresholds, NEW_ROWS))
        nearby = np.clip(nearest + rng.choice([-1, 0, 0, 1], NEW_ROWS), 0, len(feature.grid) - 1)
        indices = np.where(rng.random(NEW_ROWS) < 0.5, nearby, indices)
        is_on = np.isin(np.take(feature.positions, indices), thresholds) & ~is_missing
    return [None if gap else feature.grid[i] for i, gap in zip(indices, is_missing, strict=True)], is_on


def draw_scenario(seed, pipeline=None):
    rng = np.random.default_rng(seed)
    pipeline, classes = pipeline or PIPELINES[seed % len(PIPELINES)], 2 + seed % 2
    names = rng.choice(NAMES, rng.integers(3, 6), replace=False).tolist()
    features = {name: draw_feature(rng) for name in names}
    rows, labels = _draw_training_rows(rng, features, classes)
    clean = clean_layout(features)
    model = kim.estimator(pipeline, random_state=0).fit(_store(features, clean, rows).to_pandas(), labels)
    thresholds = _thresholds(model, names)
    drawn = {name: _draw_new_column(rng, features[name], thresholds.get(name, ())) for name in names}
    new_rows = {name: values for name, (values, _) in drawn.items()}
    training = _draw_layout(rng, features)
    return Scenario(
        seed=seed,
        pipeline=pipeline,
        features=features,
        training_rows=rows,
        labels=labels,
        new_rows=new_rows,
        expected=model.predict(_store(features, clean, new_rows).to_pandas()).tolist(),
        tested=set(thresholds),
        on_threshold=int(np.any([is_on for _, is_on in drawn.values()], axis=0).sum()),
        training=training,
        scoring=tuple(_draw_new_layout(rng, features, training, thresholds) for _ in range(NEW_LAYOUTS)),
    )
