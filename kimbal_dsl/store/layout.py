"""Where things lie in a run folder; docs/run-folder.md describes each."""

from dataclasses import dataclass
from pathlib import Path

from kimbal_dsl.store.record import Result

PREDICTIONS_FILE = "predictions.parquet"


@dataclass(frozen=True)
class RunLayout:
    """The paths of the files in the run folder at `path`."""

    path: Path

    @property
    def record_file(self) -> Path:
        return self.path / "run.json"

    @property
    def spec_file(self) -> Path:
        return self.path / "spec.kim"

    @property
    def pinned_file(self) -> Path:
        return self.path / "pinned.kim"

    @property
    def sources_file(self) -> Path:
        return self.path / "sources.json"

    @property
    def folds_file(self) -> Path:
        return self.path / "folds.sqlite"

    @property
    def results_file(self) -> Path:
        return self.path / "results.csv"

    @property
    def subgroups_file(self) -> Path:
        return self.path / "subgroups.csv"

    @property
    def report_file(self) -> Path:
        return self.path / "report.html"

    def data_file(self, key: str) -> Path:
        return self.path / "data" / f"{key}.kimbal"

    def model_folder(self, result: Result) -> Path:
        return self.path / "models" / result.model_key

    def model_file(self, result: Result) -> Path:
        return self.model_folder(result) / "model.kimbal"

    def predictions_file(self, result: Result) -> Path:
        return self.scores_folder(result) / PREDICTIONS_FILE

    def scores_folder(self, result: Result) -> Path:
        return self.path / "scores" / result.scores_key
