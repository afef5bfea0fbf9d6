from pathlib import Path


async def test_the_results_tab_shows_the_subgroups(dashboard):
    Path("mine.kim").write_text("data haberman | fit nb | eval auc by=age cv=2")
    async with dashboard() as user:
        await user.sees("mine.kim")
        await user.press("r")
        await user.sees("100%", "done in")
        await user.click("Results")
        await user.sees("Scores by", "(43, 52]")
