"""Validate a file, and preview the study that it describes."""

from collections.abc import Iterable, Sequence

from jmsim.api.layout import table_layout
from jmsim.errors import under
from jmsim.methods.plugins.loading import Sources, load, using
from jmsim.methods.registry import read_method
from jmsim.model.build import build_without_data
from jmsim.numerics.threads import one_thread
from jmsim.report.study.preview import preview
from jmsim.report.writers import text
from jmsim.report.writers.layout import Paragraph
from jmsim.spec.sources.source import FileOrMapping, ScenarioSource
from jmsim.spec.study.methods import MethodSpec
from jmsim.spec.study.model_file import load_model
from jmsim.spec.study.study import Settings, Study, load_study
from jmsim.study.cells.cell import prepare
from jmsim.study.measures.precision import check_mcse
from jmsim.study.plan.rehearsal import time_methods, trial_data
from jmsim.study.plan.validation import trial_replicates, validate


def check(
    file: FileOrMapping,
    *,
    settings: Settings = (),
    methods: Sequence[str] | None = None,
    replicates: int | None = None,
    plugins: Sources = (),
    mcse: float = 0.01,
) -> str:
    """Raise InputError, or return what `jmsim check` prints."""
    check_mcse(mcse)
    with using(load(plugins)):
        if not ScenarioSource.open(file).data.keys() & {"truth", "design"}:
            return _check_model(file, settings, methods)
        return _check_study(load_study(file, settings, methods, replicates), mcse)


def _check_study(study: Study, mcse: float) -> str:
    with one_thread():
        cells = []
        for cell in study.cells:
            with study.blame(cell):
                cells.append(prepare(cell))
        validate(study, cells)
        counts = trial_replicates(cells)
        trials = list(map(trial_data, cells, counts))
        timing = time_methods(cells[0], counts[0])
    return preview(study, cells, trials, timing, mcse)


def _check_model(file: FileOrMapping, settings: Settings, methods: Sequence[str] | None) -> str:
    columns: dict[str, object] = {}
    for label in methods or load_model(file, settings).labels:
        model = load_model(file, settings, label)
        with model.blame():
            wanted = table_layout(model.method.model, model.data).wanted()
            _check_method(label, model.method, wanted.keys() - {"t"})
        columns |= wanted
    return text.write(
        [
            Paragraph("This is a model file: it has no `truth` and `design` to simulate from."),
            Paragraph(f"`jmsim fit` will look for the columns {', '.join(columns)}, and check the rest then."),
        ]
    )


def _check_method(label: str, spec: MethodSpec, columns: Iterable[str]) -> None:
    """Check that the method can fit the model, as far as that is possible without data."""
    method = read_method(label, spec)
    with under("model"):
        model = build_without_data(method.adapt(spec.model), columns)
    with under("methods", label):
        method.parameters(model)
