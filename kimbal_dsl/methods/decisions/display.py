"""A model's display, with a decision rule in place of the model's own."""

from dataclasses import replace

import numpy as np

from kimbal_dsl.core.grid import Grid
from kimbal_dsl.methods.decisions.decision import Decision
from kimbal_dsl.methods.display import Calibrate, Display, risk_text
from kimbal_dsl.methods.model import Model
from kimbal_dsl.table import Schema

# The rules listed as reaching the cut-off.
_MAX_LISTED_RULES = 12


def display_with_decision(model: Model, schema: Schema, calibrate: Calibrate, decision: Decision) -> Display:
    """The sentence on the decision follows the model's details. A rule's own class no longer decides."""
    display, rules = model.display(schema, calibrate), model.rule_table()
    sentence = decision.describe(schema)
    if rules is not None and display.table is None:
        sentence += " The risk decides, and not the class that a rule names."
    added: list[Grid | str] = [sentence]
    if rules is not None and decision.cutoff is not None and (proba := model.rule_proba()) is not None:
        risks = calibrate(proba)[:, schema.positive]
        flagged = np.flatnonzero(risks >= decision.cutoff)
        flagged = flagged[np.argsort(-risks[flagged], kind="stable")]
        rows = tuple(
            (rules.conditions_text(i) if i < len(rules) else "no rule matches", risk_text(risks[i]))
            for i in flagged[:_MAX_LISTED_RULES].tolist()
        )
        note = f"These are the riskiest {len(rows)} of {len(flagged):,}." if len(flagged) > len(rows) else ""
        table = Grid(("deciding rule", "risk"), rows, frozenset({1}), "Rules that reach the cut-off", note)
        added.append(table if rows else "No rule reaches that risk.")
    details, compact = (
        [block for block in blocks if block != display.decision]
        for blocks in (display.details, display.compact_details)
    )
    return replace(
        display,
        details=[*details, *added],
        compact_details=[*compact, sentence] if compact else (),
        details_name=display.details_name if details else "decision",
        unmatched="" if display.unmatched == display.decision else display.unmatched,
        decision=sentence,
    )
