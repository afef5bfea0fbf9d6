import numpy as np
import pandas as pd

from kimbal_dsl.tui.job import Job


async def test_the_results_warn_of_guessing_and_correct_the_best(dashboard, finished, tmp_path):
    path = tmp_path / "noise.csv"
    frame = pd.DataFrame({"x": np.random.default_rng(0).normal(size=100), "y": np.arange(100) % 4 == 0})
    frame.to_csv(path, index=False)
    folder = finished(f'data "{path.as_posix()}" | fit nb, knn | eval auc cv=3')
    async with dashboard(Job.from_folder(folder)) as user:
        await user.press("2")
        await user.sees("do not beat guessing", "verdicts")
        await user.press("v", "v", "v")
        await user.sees("allowing for the choice among 2", "Scores are from models")
