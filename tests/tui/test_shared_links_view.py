"""The dashboard's views of a table whose rows are linked by shared values."""

from kimbal_dsl.tui.job import Job
from tests.accounts import accounts


async def test_a_row_shows_its_neighbours(dashboard, finished, tmp_path):
    accounts(300).to_csv(tmp_path / "accounts.csv", index=False)
    spec = f'data "{tmp_path}/accounts.csv" | links shared(by=[device, phone]) | fit wvrn | eval auc cv=2'
    async with dashboard(Job.from_folder(finished(spec))) as user:
        await user.press("4")
        await user.sees("A000000", "by shared links")
        await user.press("v")
        await user.sees("links by shared device or phone", "The links help to find `fraud`")
