import re

from kimbal_dsl.tui.job import Job

SPEC = "data pima | fit logistic, nb | decide top(20%) | eval auc cv=3"


def figures(user, label):
    """The cases found, the false alarms and the cost on the cut-off's line with this label."""
    line = next(line for line in user.screen.splitlines() if label in line)
    found = re.search(r"(\d+) \(\d+%\) +(\d+) +\d+% +([\d,]+)", line)
    return [int(text.replace(",", "")) for text in found.groups()]


async def test_keys_move_the_cutoff_and_set_its_cost(dashboard, finished):
    async with dashboard(Job.from_folder(finished(SPEC))) as user:
        await user.press("2")
        await user.sees("Confusion")
        await user.press("plus")
        await user.sees("own decision", "decides by `decide top(")
        await user.press("greater_than_sign")
        await user.sees("in the spec: `decide cost(")
        assert figures(user, "risk ≥")[0] > figures(user, "own decision")[0]
        await user.press("dollar_sign", "x", "enter")
        await user.sees("Give a number")
        await user.press("9", "enter", "b")
        await user.sees("risk ≥ 10%", "`decide cost(9)`")
        found, false_alarms, cost = figures(user, "risk ≥")
        assert cost == 9 * (268 - found) + false_alarms
        await user.press("0")
        await user.until(lambda: "risk ≥" not in user.screen)
        before = figures(user, "own decision")
        await user.press("right_square_bracket")
        await user.until(lambda: figures(user, "own decision") != before)
        await user.sees("A miss costs 9 ")


async def test_the_plots_and_tables_fit_a_small_screen(dashboard, finished):
    async with dashboard(Job.from_folder(finished(SPEC))) as user:
        await user.press("2")
        await user.sees("Confusion")
        await user.press("v", "v", "v")
        for words in (["observed risk", "slope", "intercept"], ["cases found"], ["↑ lift"], ["lift so far"],
                      ["net benefit", "treat all", "treat none"]):  # fmt: skip
            await user.press("v")
            await user.sees(*words)
        await user.press("4", "V")
        await user.sees("Columns by class", "SMD", "tested_positive")


async def test_a_table_with_no_room_for_intervals_says_where_they_are(dashboard, finished):
    spec = "data haberman | fit logistic | eval auc, ks, slope, intercept, brier, recall cv=3"
    async with dashboard(Job.from_folder(finished(spec))) as user:
        await user.press("2")
        await user.sees("reaches intervals")
        assert "[95% interval]" not in user.screen
