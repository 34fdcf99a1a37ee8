"""What one run released, as data frames, printed tables, plots and words. A real run and a simulation share it."""

from functools import cached_property

import polars as pl
from plotly.graph_objects import Figure

from careveil.api.report import methods
from careveil.api.report.frames import frames_of
from careveil.api.report.plots import Plot, plots_of
from careveil.api.report.printing import PrintedTable, equations, printed_tables
from careveil.contracts.cloud import RunRecord
from careveil.model import Model
from careveil.study import Study
from careveil.wording import clipping_of, ignored_in_words, sentence


class RunFindings:
    def __init__(self, record: RunRecord, model: Model | None = None) -> None:
        self.record, self.study = record, Study.model_validate(record.study)
        self.model = None if self.study.learner.describes else model
        """None for a run that only describes."""

    @cached_property
    def tables(self) -> dict[str, pl.DataFrame]:
        return frames_of(self.record.results, self.model)

    @cached_property
    def printed(self) -> list[PrintedTable]:
        return list(printed_tables(self.record.results, self.tables, private=self.record.epsilon is not None))

    @cached_property
    def placed_plots(self) -> list[Plot]:
        return list(plots_of(self.record.results, self.tables))

    @property
    def plots(self) -> dict[str, Figure]:
        return {name: figure for name, _, figure in self.placed_plots}

    @property
    def equations(self) -> list[str]:
        return list(equations(self.record.results, self.tables))

    @property
    def methods(self) -> str:
        return methods.methods(self.record, self.study, self.model)

    @property
    def privacy(self) -> str:
        return methods.privacy_statement(self.record, self.study)

    @property
    def cautions(self) -> list[str]:
        results = self.record.results
        found = [results["caution"]] if "caution" in results else []
        found += [f"too few patients to learn {name}: {why}" for name, why in results.get("untrained", {}).items()]
        found += [ignored_in_words(results["ignored"])] if "ignored" in results else []
        found += [note for fit in results.get("regression", {}).values() for note in fit.get("notes", ())]
        clipped = [clipping_of(*each) for each in results.get("statistics", {}).get("clipped", {}).items()]
        return [*map(sentence, found), *clipped]
