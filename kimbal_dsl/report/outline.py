"""The sections of a run's report, the same for every format."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from operator import attrgetter

from kimbal_dsl.render.chart import Chart
from kimbal_dsl.report.blocks import Block, IntervalsBlock, PlotsBlock, Section, Subsection, table_blocks
from kimbal_dsl.report.details import class_tables, model_blocks, nodes_grid
from kimbal_dsl.store.class_summaries import read_class_summary
from kimbal_dsl.store.folder import RunFolder
from kimbal_dsl.store.ranking import best_result, metric_names
from kimbal_dsl.store.record import Result, RunRecord
from kimbal_dsl.views import classes, graphs, provenance, risk_plots
from kimbal_dsl.views.class_summary import class_summary_grid
from kimbal_dsl.views.curves import curve_charts, has_curves
from kimbal_dsl.views.model import ModelView, interpretable_results
from kimbal_dsl.views.ranks import rank_diagram
from kimbal_dsl.views.results import comparison_grid, group_by_experiment, result_name
from kimbal_dsl.views.risks import NO_RISKS
from kimbal_dsl.views.rounds import rounds_chart
from kimbal_dsl.views.scatter import scatter_chart
from kimbal_dsl.views.scores import (
    can_pivot,
    group_by_dataset,
    pivot_grid,
    result_list_grid,
    single_result_grid,
)
from kimbal_dsl.views.subgroups import subgroup_grids
from kimbal_dsl.views.sweeps import sweep_charts
from kimbal_dsl.views.verdicts import with_verdicts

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
            "Subgroups": self._subgroup_parts(),
            "Comparison": self._comparison_parts(),
            "Held-out predictions": self._prediction_parts(),
            "Risks and decisions": self._risk_parts(),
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
        groups = group_by_dataset(results)
        return (
            [best_result(group) for group in groups.values()]
            if len(groups) <= _MAX_DATASETS_IN_DETAIL
            else []
        )

    def readable(self) -> list[Result]:
        """The results whose models may be shown."""
        return interpretable_results(self.folder, [self.chosen] if self.chosen else self.record.results)

    def _dataset_heading(self, name: str) -> str:
        """Empty if the run has no other."""
        return name if self.record.datasets[1:] else ""

    def _result_heading(self, result: Result) -> str:
        """Empty if the run has no other."""
        results = self.record.results
        return f"#{results.index(result) + 1} {result_name(self.record, result)}" if results[1:] else ""

    def _experiments(self) -> Iterator[tuple[str, list[int], list[Result]]]:
        """Each experiment's heading, and its results' positions with the results."""
        experiments = group_by_experiment(self.record)
        for number, positions in enumerate(experiments, 1):
            yield (
                f"Experiment {number}" if experiments[1:] else "",
                positions,
                [self.record.results[i] for i in positions],
            )

    def _score_parts(self) -> Iterator[Subsection]:
        record = self.record
        if not record.results[1:]:
            yield from (
                Subsection("", table_blocks("scores", with_verdicts(single_result_grid(r), record, [r])))
                for r in record.results
                if r.metrics
            )
            return
        for subject, positions, results in self._experiments():
            metrics = metric_names(results)
            if can_pivot(results):
                grids = [pivot_grid(results, metric) for metric in metrics]
            else:
                grids = [result_list_grid(record, positions)]
            blocks = table_blocks("scores", *grids[:-1], with_verdicts(grids[-1], record, results))
            if sweeps := sweep_charts(record, positions):
                blocks += _limit_plots(sweeps)
            elif metrics and 1 < len(results) <= _MAX_INTERVALS and not can_pivot(results):
                blocks.append(IntervalsBlock(results, metrics[:3]))
            yield Subsection(subject, blocks)

    def _subgroup_parts(self) -> Iterator[Subsection]:
        scored = [result for result in self.record.results if result.subgroups]
        shown = self.featured(scored) if self.chosen or len(scored) > _MAX_CURVES else scored
        for result in shown:
            grids = subgroup_grids(self.record, result)
            yield Subsection(self._result_heading(result), table_blocks("subgroups", *grids))
        if len(shown) < len(scored) and not self.chosen:
            yield Subsection("", ["`kimbal report --pipeline N` shows the subgroups of any other result."])

    def _comparison_parts(self) -> Iterator[Subsection]:
        for subject, _, results in self._experiments():
            blocks: list[Block] = []
            for compared in self.record.comparisons:
                if compared.experiment == results[0].experiment:
                    blocks += table_blocks("comparison", comparison_grid(compared))
                    blocks += filter(None, [rank_diagram(compared)])
            yield Subsection(subject, blocks)

    def _prediction_parts(self) -> Iterator[Subsection]:
        scored = [result for result in self.record.results if has_curves(result)]
        groups = group_by_dataset(scored)
        if len(groups) > _MAX_DATASETS_IN_DETAIL:
            blocks: list[Block] = [
                PlotsBlock(partial(self._roc_by_dataset, list(groups.items())[:_MAX_CHARTS]))
            ]
            if len(groups) > _MAX_CHARTS:
                blocks.append(f"These are the first {_MAX_CHARTS} data sets.")
            yield Subsection("", blocks)
        for result in self.featured(scored):
            rivals = _rivals(result, scored)
            if rivals[1:] and len(groups) <= _MAX_DATASETS_IN_DETAIL:
                drawn = _best_results(rivals, result)
                blocks = [PlotsBlock(partial(curve_charts, self.folder, drawn))]
                if len(drawn) < len(rivals):
                    blocks.append(self._selection_text(drawn, rivals))
                yield Subsection(result.data if len(groups) > 1 else "", blocks)
                yield Subsection(self._result_heading(result), class_tables(result))
            else:
                plots = PlotsBlock(partial(curve_charts, self.folder, [result]))
                yield Subsection(self._result_heading(result), [plots, *class_tables(result)])

    def _selection_text(self, drawn: list[Result], rivals: list[Result]) -> str:
        if self.chosen:
            return f"These are the chosen pipeline and the {len(drawn) - 1} best others, of {len(rivals)}."
        return f"These are the {len(drawn)} best of {len(rivals)} pipelines."

    def _risk_parts(self) -> Iterator[Subsection]:
        folder, scored = self.folder, [result for result in self.record.results if has_curves(result)]
        featured = self.featured(scored)
        for result in featured:
            rivals = _rivals(result, scored)
            drawn = _best_results(rivals, result)
            charts = (
                risk_plots.calibration_charts,
                risk_plots.gains_charts,
                risk_plots.decision_curve_charts,
            )
            tables = [
                *table_blocks("calibration", risk_plots.calibration_grid(folder, result)),
                *table_blocks("gains", risk_plots.gains_grid(folder, result)),
            ]
            if not tables:
                yield Subsection(self._result_heading(result), [NO_RISKS])
                continue
            plots: list[Block] = [PlotsBlock(partial(draw, folder, drawn)) for draw in charts]
            if len(drawn) < len(rivals):
                plots.append(self._selection_text(drawn, rivals))
            if rivals[1:]:
                yield Subsection(self._dataset_heading(result.data), plots)
                yield Subsection(self._result_heading(result), tables)
            else:
                blocks = [plots[0], tables[0], plots[1], tables[1], plots[2]]
                yield Subsection(self._result_heading(result), blocks)
        if scored and not featured and not self.chosen:
            yield Subsection("", ["`kimbal report --pipeline N` shows one result's calibration and gains."])

    def _roc_by_dataset(self, groups: list[tuple[str, list[Result]]]) -> list[Chart]:
        """A ROC chart for each data set, in which a pipeline keeps its color."""
        labels = list(dict.fromkeys(result.label for _, results in groups for result in results))
        charts = []
        for data, results in groups:
            drawn = [result for result in results if result.label in labels[:_MAX_CURVES]]
            for chart in curve_charts(self.folder, drawn)[:1]:
                series = (
                    replace(s, color_index=labels.index(s.name)) if s.name in labels else s
                    for s in chart.series
                )
                caption = "ROC curves of the held-out rows; the mean of the folds' curves."
                if len(labels) > _MAX_CURVES:
                    caption += f" These are the first {_MAX_CURVES} pipelines."
                charts.append(replace(chart, title=data, series=tuple(series), caption=caption))
        return charts

    def _model_parts(self) -> Iterator[Subsection]:
        readable = self.readable()
        featured = self.featured(readable)
        for result in featured:
            yield Subsection(
                self._result_heading(result),
                model_blocks(ModelView.load(self.folder, result), self.max_rules),
            )
        if readable and not featured and not self.chosen:
            yield Subsection(
                "", ["With this many data sets, `kimbal report --pipeline N` shows one result's rules."]
            )

    def _link_parts(self) -> Iterator[Subsection]:
        record = self.record
        usable = [
            r for r in record.results if record.datasets[r.dataset].report.graph and r.status != "failed"
        ]
        for result in self.featured(usable):
            graph = record.datasets[result.dataset].report.graph
            yield Subsection(
                self._dataset_heading(result.data), table_blocks("links", *graphs.graph_blocks(graph))
            )
        for result in self.featured([r for r in usable if graphs.cotraining_rounds(r)]):
            plot = PlotsBlock(partial(list, [rounds_chart(result)]))
            yield Subsection(
                self._result_heading(result), [plot, *table_blocks("links", graphs.rounds_grid(result))]
            )
        for result in self.featured([r for r in usable if graphs.stacking_weights(r)]):
            yield Subsection(self._result_heading(result), table_blocks("links", graphs.weights_grid(result)))
        for result in self.featured([r for r in usable if r.final and r.final.labelled]):
            yield Subsection(
                self._result_heading(result), table_blocks("links", nodes_grid(self.folder, result))
            )

    def _data_parts(self) -> Iterator[Subsection]:
        record = self.record
        if record.datasets[1:]:
            yield Subsection("", table_blocks("data", provenance.datasets_grid(record)))
        usable = [result for result in record.results if result.status != "failed"] or record.results
        resampled = [result for result in usable if result.final and result.final.resampled]
        for result in self.featured(usable):
            dataset = record.datasets[result.dataset]
            blocks = table_blocks("data", provenance.data_text(dataset), provenance.columns_grid(dataset))
            blocks += table_blocks("columns", class_summary_grid(read_class_summary(self.folder, result)))
            resampled_here = [r for r in resampled if r.data == result.data]
            drawn = (
                result
                if result in resampled_here or self.chosen or not resampled_here
                else best_result(resampled_here)
            )
            if drawn not in resampled_here and not dataset.report.graph:
                blocks.append(PlotsBlock(partial(self._scatter, drawn)))
            yield Subsection(self._dataset_heading(dataset.name), blocks)
            if len({str(r.final and (r.final.after, r.final.removed)) for r in resampled_here}) > 1:
                positions = [record.results.index(r) for r in resampled_here]
                yield Subsection("", table_blocks("resampling", classes.resamplings_grid(record, positions)))
            if drawn in resampled_here:
                counts = table_blocks("resampling", classes.resampling_grid(drawn))
                yield Subsection(
                    self._result_heading(drawn), [*counts, PlotsBlock(partial(self._scatter, drawn))]
                )

    def _scatter(self, result: Result) -> list[Chart | None]:
        return [scatter_chart(self.folder, result)]

    def _provenance_parts(self) -> Iterator[Subsection]:
        record = self.record
        yield Subsection(
            "",
            table_blocks(
                "versions",
                provenance.protocols_grid(record),
                provenance.stages_grid(record),
                provenance.versions_grid(record),
            ),
        )

    def _all_result_parts(self) -> Iterator[Subsection]:
        record = self.record
        for subject, positions, results in self._experiments():
            if can_pivot(results):
                yield Subsection(
                    subject,
                    table_blocks("scores", result_list_grid(record, positions)),
                )


def _limit_plots(charts: list[Chart]) -> list[Block]:
    """The first charts, with a sentence if some are left out."""
    blocks: list[Block] = [PlotsBlock(lambda: charts[:_MAX_CHARTS])]
    if len(charts) > _MAX_CHARTS:
        blocks.append(f"These are the first {_MAX_CHARTS} of {len(charts)} plots.")
    return blocks


def _rivals(result: Result, results: list[Result]) -> list[Result]:
    """Those of `results` that were tested on the same rows in the same experiment, itself included."""
    setting = attrgetter("data", "experiment", "eval_options")
    return [other for other in results if setting(other) == setting(result)]


def _best_results(results: list[Result], featured: Result) -> list[Result]:
    """The featured result and the best few others, in the order written."""
    remaining = [result for result in results if result is not featured]
    for _ in range(min(_MAX_CURVES - 1, len(remaining))):
        remaining.remove(best_result(remaining))
    return [result for result in results if result not in remaining]
