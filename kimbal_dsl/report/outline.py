"""The sections of a run's report, the same for every format."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from kimbal_dsl.render.chart import Chart
from kimbal_dsl.report.blocks import Block, Intervals, Part, Plots, Section, tables
from kimbal_dsl.report.details import class_tables, model_blocks, nodes_grid
from kimbal_dsl.store.folder import RunFolder
from kimbal_dsl.store.ranking import best_of, metrics_of
from kimbal_dsl.store.record import Result, RunRecord
from kimbal_dsl.views import classes, linked, provenance
from kimbal_dsl.views.curves import curve_charts, has_curves
from kimbal_dsl.views.model import ModelView, readable_results
from kimbal_dsl.views.ranks import rank_diagram
from kimbal_dsl.views.results import comparison_grid, experiments_of, result_name
from kimbal_dsl.views.rounds import rounds_chart
from kimbal_dsl.views.scatter import scatter_chart
from kimbal_dsl.views.scores import by_data, crossed_grid, is_crossed, listed_grid, single_grid
from kimbal_dsl.views.sweeps import sweep_charts

# With more data sets than this, none is shown in detail unless it is chosen.
_MAX_DATASETS_IN_DETAIL = 3
# Curves in one chart, charts in one section, and results in the plot of intervals.
_MAX_CURVES = 6
_MAX_CHARTS = 24
_MAX_INTERVALS = 20


@dataclass(frozen=True)
class Outline:
    """`chosen` is the pipeline to show in detail; without it, the best on each data set, if those are few."""

    folder: RunFolder
    max_rules: int
    chosen: Result | None = None

    @property
    def record(self) -> RunRecord:
        return self.folder.record

    def sections(self) -> list[Section]:
        parts_by_title = {
            "Scores": self._score_parts(),
            "Comparison": self._comparison_parts(),
            "Held-out predictions": self._prediction_parts(),
            "Model": self._model_parts(),
            "Links": self._link_parts(),
            "Data": self._data_parts(),
            "Every result": self._all_result_parts(),
            "Reproducing this run": self._provenance_parts(),
        }
        found = (
            Section(title, [part for part in parts if part.blocks]) for title, parts in parts_by_title.items()
        )
        return [section for section in found if section.parts]

    def featured(self, results: Sequence[Result]) -> list[Result]:
        """Those of these results to show in detail."""
        if self.chosen:
            return [result for result in results if result is self.chosen]
        groups = by_data(results)
        return [best_of(group) for group in groups.values()] if len(groups) <= _MAX_DATASETS_IN_DETAIL else []

    def readable(self) -> list[Result]:
        """The results whose models may be shown."""
        return readable_results(self.folder, [self.chosen] if self.chosen else self.record.results)

    def _dataset_heading(self, name: str) -> str:
        """Empty if the run has no other."""
        return name if self.record.datasets[1:] else ""

    def _result_heading(self, result: Result) -> str:
        """Empty if the run has no other."""
        results = self.record.results
        return f"#{results.index(result) + 1} {result_name(self.record, result)}" if results[1:] else ""

    def _experiments(self) -> Iterator[tuple[str, list[int], list[Result]]]:
        """Each experiment's heading, and its results' positions with the results."""
        experiments = experiments_of(self.record)
        for number, positions in enumerate(experiments, 1):
            yield (
                f"Experiment {number}" if experiments[1:] else "",
                positions,
                [self.record.results[i] for i in positions],
            )

    def _score_parts(self) -> Iterator[Part]:
        record = self.record
        if not record.results[1:]:
            yield from (Part("", tables("scores", single_grid(r))) for r in record.results if r.metrics)
            return
        for subject, positions, results in self._experiments():
            metrics = metrics_of(results)
            blocks: list[Block] = []
            if is_crossed(results):
                blocks += tables("scores", *(crossed_grid(results, metric) for metric in metrics))
            else:
                blocks += tables("scores", listed_grid(record, positions))
            if sweeps := sweep_charts(record, positions):
                blocks += _limit_plots(sweeps)
            elif metrics and 1 < len(results) <= _MAX_INTERVALS and not is_crossed(results):
                blocks.append(Intervals(results, metrics[:3]))
            yield Part(subject, blocks)

    def _comparison_parts(self) -> Iterator[Part]:
        for subject, _, results in self._experiments():
            blocks: list[Block] = []
            for compared in self.record.comparisons:
                if compared.experiment == results[0].experiment:
                    blocks += tables("comparison", comparison_grid(compared))
                    blocks += filter(None, [rank_diagram(compared)])
            yield Part(subject, blocks)

    def _prediction_parts(self) -> Iterator[Part]:
        scored = [result for result in self.record.results if has_curves(result)]
        groups = by_data(scored)
        if len(groups) > _MAX_DATASETS_IN_DETAIL:
            blocks: list[Block] = [Plots(partial(self._roc_by_dataset, list(groups.items())[:_MAX_CHARTS]))]
            if len(groups) > _MAX_CHARTS:
                blocks.append(f"These are the first {_MAX_CHARTS} data sets.")
            yield Part("", blocks)
        for result in self.featured(scored):
            rivals = [
                r
                for r in groups[result.data]
                if (r.experiment, r.eval_options) == (result.experiment, result.eval_options)
            ]
            if rivals[1:] and len(groups) <= _MAX_DATASETS_IN_DETAIL:
                drawn = _best_results(rivals)
                blocks = [Plots(partial(curve_charts, self.folder, drawn))]
                if len(drawn) < len(rivals):
                    blocks.append(f"These are the {len(drawn)} best of {len(rivals)} pipelines.")
                yield Part(result.data if len(groups) > 1 else "", blocks)
                yield Part(self._result_heading(result), class_tables(result))
            else:
                plots = Plots(partial(curve_charts, self.folder, [result]))
                yield Part(self._result_heading(result), [plots, *class_tables(result)])

    def _roc_by_dataset(self, groups: list[tuple[str, list[Result]]]) -> list[Chart]:
        """A ROC chart for each data set, in which a pipeline keeps its color."""
        labels = list(dict.fromkeys(result.label for _, results in groups for result in results))
        charts = []
        for data, results in groups:
            drawn = [result for result in results if result.label in labels[:_MAX_CURVES]]
            for chart in curve_charts(self.folder, drawn)[:1]:
                series = (
                    replace(s, hue=labels.index(s.name)) if s.name in labels else s for s in chart.series
                )
                caption = "ROC curves of the held-out rows; the mean of the folds' curves."
                if len(labels) > _MAX_CURVES:
                    caption += f" These are the first {_MAX_CURVES} pipelines."
                charts.append(replace(chart, title=data, series=tuple(series), caption=caption))
        return charts

    def _model_parts(self) -> Iterator[Part]:
        readable = self.readable()
        featured = self.featured(readable)
        for result in featured:
            yield Part(
                self._result_heading(result),
                model_blocks(ModelView.load(self.folder, result), self.max_rules),
            )
        if readable and not featured and not self.chosen:
            yield Part(
                "", ["With this many data sets, `kimbal report --pipeline N` shows one result's rules."]
            )

    def _link_parts(self) -> Iterator[Part]:
        record = self.record
        usable = [
            r for r in record.results if record.datasets[r.dataset].report.graph and r.status != "failed"
        ]
        for result in self.featured(usable):
            graph = record.datasets[result.dataset].report.graph
            yield Part(self._dataset_heading(result.data), tables("links", *linked.graph_blocks(graph)))
        for result in self.featured([r for r in usable if linked.rounds_of(r)]):
            plot = Plots(partial(list, [rounds_chart(result)]))
            yield Part(self._result_heading(result), [plot, *tables("links", linked.rounds_grid(result))])
        for result in self.featured([r for r in usable if linked.weights_of(r)]):
            yield Part(self._result_heading(result), tables("links", linked.weights_grid(result)))
        for result in self.featured([r for r in usable if r.final and r.final.labelled]):
            yield Part(self._result_heading(result), tables("links", nodes_grid(self.folder, result)))

    def _data_parts(self) -> Iterator[Part]:
        record = self.record
        if record.datasets[1:]:
            yield Part("", tables("data", provenance.datasets_grid(record)))
        usable = [result for result in record.results if result.status != "failed"] or record.results
        resampled = [result for result in usable if result.final and result.final.resampled]
        for result in self.featured(usable):
            dataset = record.datasets[result.dataset]
            blocks = tables("data", provenance.data_text(dataset), provenance.columns_grid(dataset))
            resampled_here = [r for r in resampled if r.data == result.data]
            drawn = (
                result
                if result in resampled_here or self.chosen or not resampled_here
                else best_of(resampled_here)
            )
            if drawn not in resampled_here and not dataset.report.graph:
                blocks.append(Plots(partial(self._scatter, drawn)))
            yield Part(self._dataset_heading(dataset.name), blocks)
            if len({str(r.final and (r.final.after, r.final.removed)) for r in resampled_here}) > 1:
                positions = [record.results.index(r) for r in resampled_here]
                yield Part("", tables("resampling", classes.resamplings_grid(record, positions)))
            if drawn in resampled_here:
                counts = tables("resampling", classes.resampling_grid(drawn))
                yield Part(self._result_heading(drawn), [*counts, Plots(partial(self._scatter, drawn))])

    def _scatter(self, result: Result) -> list[Chart | None]:
        return [scatter_chart(self.folder, result)]

    def _provenance_parts(self) -> Iterator[Part]:
        record = self.record
        yield Part(
            "",
            tables(
                "versions",
                provenance.protocols_grid(record),
                provenance.stages_grid(record),
                provenance.versions_grid(record),
            ),
        )

    def _all_result_parts(self) -> Iterator[Part]:
        record = self.record
        for subject, positions, results in self._experiments():
            if is_crossed(results):
                yield Part(
                    subject,
                    tables("scores", listed_grid(record, positions)),
                )


def _limit_plots(charts: list[Chart]) -> list[Block]:
    """The first charts, with a sentence if some are left out."""
    blocks: list[Block] = [Plots(lambda: charts[:_MAX_CHARTS])]
    if len(charts) > _MAX_CHARTS:
        blocks.append(f"These are the first {_MAX_CHARTS} of {len(charts)} plots.")
    return blocks


def _best_results(results: list[Result]) -> list[Result]:
    """The best few, in the order written."""
    remaining = list(results)
    for _ in range(min(_MAX_CURVES, len(results))):
        remaining.remove(best_of(remaining))
    return [result for result in results if result not in remaining]
