"""The sections of a run's report, the same for every format."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from kimbal_dsl.render.chart import Chart
from kimbal_dsl.report.blocks import Block, Intervals, Part, Plots, Section, tables
from kimbal_dsl.report.details import class_tables, nodes_grid, rule_blocks
from kimbal_dsl.store.folder import RunFolder, shows_rules
from kimbal_dsl.store.ranking import best_of, metrics_of
from kimbal_dsl.store.record import Result, RunRecord
from kimbal_dsl.views import classes, linked, provenance
from kimbal_dsl.views.curves import curve_charts, has_curves
from kimbal_dsl.views.ranks import rank_diagram
from kimbal_dsl.views.results import comparison_grid, experiments_of, result_name
from kimbal_dsl.views.rounds import rounds_chart
from kimbal_dsl.views.scatter import scatter_chart
from kimbal_dsl.views.scores import by_data, crossed_grid, is_crossed, listed_grid, single_grid
from kimbal_dsl.views.sweeps import sweep_charts

_MOST_IN_DETAIL = 3
_MOST_CURVES = 6
_MOST_CHARTS = 24
_MOST_INTERVALS = 20


@dataclass(frozen=True)
class Outline:
    """`chosen` is the pipeline to show in detail; without it, the best on each data set, if those are few."""

    folder: RunFolder
    most_rules: int
    chosen: Result | None = None

    @property
    def record(self) -> RunRecord:
        return self.folder.record

    def sections(self) -> list[Section]:
        every = {
            "Scores": self._scores(),
            "Comparison": self._comparisons(),
            "Held-out predictions": self._predictions(),
            "Model": self._models(),
            "Links": self._links(),
            "Data": self._data(),
            "Every result": self._every_result(),
            "Reproducing this run": self._provenance(),
        }
        found = (Section(title, [part for part in parts if part.blocks]) for title, parts in every.items())
        return [section for section in found if section.parts]

    def featured(self, results: Sequence[Result]) -> list[Result]:
        """Those of these results to show in detail."""
        if self.chosen:
            return [result for result in results if result is self.chosen]
        groups = by_data(results)
        return [best_of(group) for group in groups.values()] if len(groups) <= _MOST_IN_DETAIL else []

    def with_rules(self) -> list[Result]:
        usable = (r for r in self.record.results if r.status != "failed")
        return [r for r in usable if shows_rules(r)]

    def _name(self, result: Result) -> str:
        results = self.record.results
        return f"#{results.index(result) + 1} {result_name(self.record, result)}" if results[1:] else ""

    def _experiments(self) -> Iterator[tuple[str, list[int], list[Result]]]:
        experiments = experiments_of(self.record)
        for number, places in enumerate(experiments, 1):
            yield (
                f"Experiment {number}" * bool(experiments[1:]),
                places,
                [self.record.results[at] for at in places],
            )

    def _scores(self) -> Iterator[Part]:
        record = self.record
        if not record.results[1:]:
            yield from (Part("", tables("scores", single_grid(r))) for r in record.results if r.metrics)
            return
        for subject, places, results in self._experiments():
            metrics = metrics_of(results)
            blocks: list[Block] = []
            if is_crossed(results):
                blocks += tables("scores", *(crossed_grid(results, metric) for metric in metrics))
            else:
                blocks += tables("scores", listed_grid(record, places))
            if sweeps := sweep_charts(record, places):
                blocks += _some_plots(sweeps)
            elif metrics and 1 < len(results) <= _MOST_INTERVALS and not is_crossed(results):
                blocks.append(Intervals(results, metrics[:3]))
            yield Part(subject, blocks)

    def _comparisons(self) -> Iterator[Part]:
        for subject, _, results in self._experiments():
            blocks: list[Block] = []
            for compared in self.record.comparisons:
                if compared.experiment == results[0].experiment:
                    blocks += tables("comparison", comparison_grid(compared))
                    blocks += filter(None, [rank_diagram(compared)])
            yield Part(subject, blocks)

    def _predictions(self) -> Iterator[Part]:
        scored = [result for result in self.record.results if has_curves(result)]
        groups = by_data(scored)
        if len(groups) > _MOST_IN_DETAIL:
            blocks: list[Block] = [Plots(partial(self._small_curves, list(groups.items())[:_MOST_CHARTS]))]
            yield Part(
                "", blocks + [f"These are the first {_MOST_CHARTS} data sets."] * (len(groups) > _MOST_CHARTS)
            )
        for result in self.featured(scored):
            rivals = [
                r
                for r in groups[result.data]
                if (r.experiment, r.evaluation) == (result.experiment, result.evaluation)
            ]
            if rivals[1:] and len(groups) <= _MOST_IN_DETAIL:
                drawn = _for_curves(rivals)
                cut = f"These are the {len(drawn)} best of {len(rivals)} pipelines." * (
                    len(drawn) < len(rivals)
                )
                plots = Plots(partial(curve_charts, self.folder, drawn))
                yield Part(result.data * (len(groups) > 1), [plots, *filter(None, [cut])])
                yield Part(self._name(result), class_tables(result))
            else:
                plots = Plots(partial(curve_charts, self.folder, [result]))
                yield Part(self._name(result), [plots, *class_tables(result)])

    def _small_curves(self, groups: list[tuple[str, list[Result]]]) -> list[Chart]:
        labels = list(dict.fromkeys(result.label for _, results in groups for result in results))
        charts = []
        for data, results in groups:
            drawn = [result for result in results if result.label in labels[:_MOST_CURVES]]
            for chart in curve_charts(self.folder, drawn)[:1]:
                series = (
                    replace(s, hue=labels.index(s.name)) if s.name in labels else s for s in chart.series
                )
                caption = "ROC curves of the held-out rows; the mean of the folds' curves."
                caption += f" These are the first {_MOST_CURVES} pipelines." * bool(labels[_MOST_CURVES:])
                charts.append(replace(chart, title=data, series=tuple(series), caption=caption))
        return charts

    def _models(self) -> Iterator[Part]:
        ruled = self.with_rules()
        featured = self.featured(ruled)
        for result in featured:
            yield Part(self._name(result), rule_blocks(self.folder, result, self.most_rules))
        if ruled and not featured and not self.chosen:
            yield Part(
                "", ["With this many data sets, `kimbal report --pipeline N` shows one result's rules."]
            )

    def _links(self) -> Iterator[Part]:
        record = self.record
        usable = [
            r for r in record.results if record.datasets[r.dataset].report.graph and r.status != "failed"
        ]
        for result in self.featured(usable):
            graph = record.datasets[result.dataset].report.graph
            yield Part(result.data * bool(record.datasets[1:]), tables("links", *linked.graph_blocks(graph)))
        for result in self.featured([r for r in usable if linked.rounds_of(r)]):
            plot = Plots(partial(list, [rounds_chart(result)]))
            yield Part(self._name(result), [plot, *tables("links", linked.rounds_grid(result))])
        for result in self.featured([r for r in usable if linked.weights_of(r)]):
            yield Part(self._name(result), tables("links", linked.weights_grid(result)))
        for result in self.featured([r for r in usable if r.final and r.final.labelled]):
            yield Part(self._name(result), tables("links", nodes_grid(self.folder, result)))

    def _data(self) -> Iterator[Part]:
        record = self.record
        if record.datasets[1:]:
            yield Part("", tables("data", provenance.datasets_grid(record)))
        usable = [result for result in record.results if result.status != "failed"] or record.results
        resampled = [result for result in usable if result.final and result.final.resampled]
        for result in self.featured(usable):
            dataset = record.datasets[result.dataset]
            blocks = tables("data", provenance.data_text(dataset), provenance.columns_grid(dataset))
            own = [r for r in resampled if r.data == result.data]
            drawn = result if result in own or self.chosen or not own else best_of(own)
            if drawn not in own and not dataset.report.graph:
                blocks.append(Plots(partial(self._scatter, drawn)))
            yield Part(dataset.name * bool(record.datasets[1:]), blocks)
            if len({str(r.final and (r.final.after, r.final.removed)) for r in own}) > 1:
                places = [record.results.index(r) for r in own]
                yield Part("", tables("resampling", classes.resamplings_grid(record, places)))
            if drawn in own:
                counts = tables("resampling", classes.resampling_grid(drawn))
                yield Part(self._name(drawn), [*counts, Plots(partial(self._scatter, drawn))])

    def _scatter(self, result: Result) -> list[Chart | None]:
        return [scatter_chart(self.folder, result)]

    def _provenance(self) -> Iterator[Part]:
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

    def _every_result(self) -> Iterator[Part]:
        record = self.record
        for subject, places, results in self._experiments():
            if is_crossed(results):
                yield Part(
                    subject,
                    tables("scores", listed_grid(record, places)),
                )


def _some_plots(charts: list[Chart]) -> list[Block]:
    cut = f"These are the first {_MOST_CHARTS} of {len(charts)} plots."
    return [Plots(lambda: charts[:_MOST_CHARTS]), *[cut] * (len(charts) > _MOST_CHARTS)]


def _for_curves(results: list[Result]) -> list[Result]:
    """The best few, in the order written."""
    left = list(results)
    for _ in range(min(_MOST_CURVES, len(results))):
        left.remove(best_of(left))
    return [result for result in results if result not in left]
