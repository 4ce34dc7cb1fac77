"""What the form asks for each kind of audit, and the spec that its answers make."""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from bop_audit.errors import AuditError, spec_error
from bop_audit.suggesting import Suggestion
from bop_audit.tables.faults import quote

Answers = Mapping[str, list[str]]


class Kind(NamedTuple):
    title: str
    example: str
    metrics: tuple[str, ...]


KINDS = {
    "classes": Kind(
        "Decisions", "Approve or decline, a diagnosis", ("error", "fnr", "fpr", "cost")
    ),
    "risks": Kind(
        "Probabilities",
        "A risk from 0 to 1",
        ("brier", "log_loss", "auc", "net_benefit", "error", "fnr", "fpr", "cost"),
    ),
    "several": Kind(
        "Several probabilities",
        "A column for each class",
        ("brier", "log_loss", "error", "auc", "fnr", "fpr"),
    ),
    "amounts": Kind(
        "Amounts",
        "A cost, a count, a dose",
        ("squared_error", "absolute_error", "deviance", "pinball"),
    ),
    "scores": Kind("Ratings of each model", "NDCG, a judge’s mark, a loss", ("score", "loss")),
    "times": Kind(
        "Risk over time",
        "Follow-up, with censoring",
        ("brier", "auc", "net_benefit", "fnr", "fpr", "cost"),
    ),
    "trial": Kind("An A/B test", "Each person saw one model", ("score", "loss")),
}


IN_WORDS = {
    "error": "Fewer mistakes (error rate)",
    "fnr": "Fewer missed cases (false negative rate)",
    "fpr": "Fewer false alarms (false positive rate)",
    "cost": "A lower cost of mistakes",
    "brier": "Probabilities nearer the truth (Brier score)",
    "log_loss": "Fewer confident mistakes (log loss)",
    "auc": "Better ranking (AUC)",
    "net_benefit": "Better decisions at a threshold (net benefit)",
    "squared_error": "Nearer the mean (squared error)",
    "absolute_error": "Nearer the median (absolute error)",
    "deviance": "Better counts or costs (deviance)",
    "pinball": "A better quantile (pinball loss)",
    "score": "A higher value",
    "loss": "A lower value",
}


@dataclass(frozen=True)
class Question:
    name: str  # the path of a field in the spec
    label: str
    type: Literal["column", "number", "text", "check"]
    kinds: str = " ".join(KINDS)
    help: str = ""
    form: Literal["wide", "long", "any"] = "any"
    metrics: str = ""  # it is asked only beside these, if any are named
    checked: object = True  # the field's value, for a check box

    def is_asked(self, kind: str, metric: str, *, is_long: bool) -> bool:
        fits = self.form in ("any", "long" if is_long else "wide")
        return fits and kind in self.kinds.split() and metric in (self.metrics.split() or [metric])


PAIRED = "classes risks amounts scores"  # the kinds that may come in long form
_WITH_CLASSES = "classes risks several times"
_CUT = "error fnr fpr cost net_benefit"
SECTIONS = {
    "columns": (
        Question(
            "columns.label", "What really happened", "column", "classes risks several amounts"
        ),
        Question("columns.time", "Time of follow-up", "column", "times"),
        Question(
            "columns.event",
            "Whether the event happened",
            "column",
            "times",
            "0 for censored, 1 for the event.",
        ),
        Question(
            "columns.generic",
            "The model without the attributes",
            "column",
            f"{PAIRED} times",
            form="wide",
        ),
        Question(
            "columns.personalized",
            "The model with the attributes",
            "column",
            f"{PAIRED} times",
            form="wide",
        ),
        Question(
            "columns.arm", "Which model a row is from", "column", f"{PAIRED} trial", form="long"
        ),
        Question("columns.value", "That row’s result", "column", f"{PAIRED} trial", form="long"),
        Question(
            "arms.generic", "The generic model is called", "text", f"{PAIRED} trial", form="long"
        ),
        Question(
            "arms.personalized",
            "The personalized model is called",
            "text",
            f"{PAIRED} trial",
            form="long",
        ),
        Question("join_on", "The id that pairs two rows", "column", PAIRED, form="long"),
    ),
    "question": (
        Question(
            "horizon",
            "The risks are for the time",
            "number",
            "times",
            "In the unit of the follow-up.",
        ),
        Question(
            "allocation",
            "Share given the personalized model",
            "number",
            "trial",
            "0.5 for an even split.",
        ),
        Question(
            "threshold",
            "People are acted on from a risk of",
            "number",
            "risks times",
            "Such as 0.2.",
            metrics=_CUT,
        ),
        Question("costs.false_positive", "A false alarm costs", "number", metrics="cost"),
        Question("costs.false_negative", "A missed case costs", "number", metrics="cost"),
        Question(
            "quantile", "The quantile predicted", "number", help="Such as 0.9.", metrics="pinball"
        ),
        Question(
            "power",
            "Power",
            "number",
            help="1 for counts, which is the default, up to 2 for costs.",
            metrics="deviance",
        ),
        Question(
            "positive_label",
            "The outcome that counts as positive",
            "text",
            _WITH_CLASSES,
            "Not needed for 1, true or yes.",
        ),
        Question("metric_name", "Its name", "text", "scores trial", "Such as conversion."),
        Question(
            "value_range.0",
            "Lowest possible value",
            "number",
            "amounts scores trial",
            "With both ends, fewer rows will do.",
            metrics="squared_error absolute_error pinball score loss",
        ),
        Question(
            "value_range.1",
            "Highest possible value",
            "number",
            "amounts scores trial",
            metrics="squared_error absolute_error pinball score loss",
        ),
        Question(
            "required_gain",
            "Every group must gain more than",
            "number",
            help="0 by default. On a rate, −0.02 tolerates a loss of 2 points.",
        ),
    ),
    "record": (
        Question(
            "model.name",
            "Model",
            "text",
            help="A name and a version let it be reviewed and released.",
        ),
        Question("model.version", "Version", "text"),
    ),
    "more": (
        Question("columns.subject", "Each person’s id", "column"),
        Question("columns.weight", "Sampling weight", "column", f"{PAIRED} several"),
        Question("columns.cluster", "Site or cluster", "column", f"{PAIRED} several"),
        Question("columns.stratum", "Stratum", "column", f"{PAIRED} several"),
        Question("columns.count", "People that each line stands for", "column", "classes trial"),
        Question("competing_events.0", "Code of a competing event", "text", "times"),
        Question("max_weight", "Largest weight in the population", "number", f"{PAIRED} several"),
        Question(
            "max_difference",
            "Most that one person’s loss can change",
            "number",
            "several amounts scores",
        ),
        Question(
            "guard.fnr",
            "Missed cases may rise by at most",
            "number",
            "classes risks times",
            "0.02 is 2 points.",
            metrics=_CUT,
        ),
        Question(
            "guard.fpr",
            "False alarms may rise by at most",
            "number",
            "classes risks times",
            metrics=_CUT,
        ),
        Question("confidence", "Confidence", "number", help="0.95 by default."),
        Question(
            "model.digest",
            "The model’s digest",
            "text",
            help="sha256:… binds the release to its bytes.",
        ),
        Question(
            "repeats",
            "Average each person’s rows",
            "check",
            f"{PAIRED} several trial",
            checked="average",
        ),
        Question("on_missing", "Leave out rows with gaps", "check", checked="drop"),
        Question("beyond_range", "Cap outcomes at the range", "check", "trial", checked="clip"),
        Question("calibration", "Check calibration too", "check", "risks several amounts times"),
        Question(
            "columns.generic",
            "There is only the one model",
            "check",
            "classes risks amounts times",
            form="wide",
            checked=None,
        ),
    ),
}


def field_of(question: Question) -> str:
    return question.name + ".on" * (question.type == "check")


def first(answers: Answers, name: str) -> str:
    return next(iter(answers.get(name, ())), "")


def spec_of(answers: Answers) -> dict[str, Any]:
    kind = first(answers, "kind") if first(answers, "kind") in KINDS else "classes"
    metric = first(answers, f"metric.{kind}") or KINDS[kind].metrics[0]
    is_long = kind == "trial" or (kind in PAIRED and bool(first(answers, "long")))
    spec: dict[str, Any] = {
        "groups": [_group(answers, at) for at in answers.get("groups", ())],
        "metric": metric,
    }
    if not spec["groups"]:
        if not first(answers, "policy"):
            raise spec_error("Tick at least one attribute that forms the groups.", "/groups")
        del spec["groups"]
    for question in (each for section in SECTIONS.values() for each in section):
        if (text := first(answers, field_of(question))) and question.is_asked(
            kind, metric, is_long=is_long
        ):
            value: object = _number(text, question.name) if question.type == "number" else text
            parent, _, name = question.name.rpartition(".")
            (spec.setdefault(parent, {}) if parent else spec)[name] = (
                question.checked if question.type == "check" else value
            )
    for name in {"value_range", "competing_events"} & spec.keys():
        spec[name] = [*spec[name].values()]
    if guards := spec.pop("guard", None):
        spec["guards"] = [{"metric": name, "required_gain": -most} for name, most in guards.items()]
    for role in ("generic", "personalized") if kind == "several" else ():
        pairs = zip(answers.get("class", ()), answers.get(f"class.{role}", ()), strict=False)
        spec.setdefault("columns", {})[role] = {name: column for name, column in pairs if name}
    more = {"policy": first(answers, "policy"), "accept_doubts": answers.get("accept_doubts")}
    return spec | {name: value for name, value in more.items() if value}


def _group(answers: Answers, at: str) -> Any:
    column, edges = first(answers, f"column.{at}"), first(answers, f"bins.{at}")
    bins = [_number(edge.rstrip(","), "groups") for edge in edges.replace(";", " ").split()]
    return {"column": column, "bins": bins} if bins else column


def _number(text: str, name: str) -> float:
    with suppress(ValueError):
        if math.isfinite(number := float(text.replace("−", "-"))):
            return number
    raise spec_error(
        f"{quote(text)} is no number: write it like 0.5 or 1200, and a list like 30, 50.",
        "/" + name.replace(".", "/"),
    )


def answers_for(found: Suggestion) -> dict[str, list[str]]:
    """The form, filled in as far as a suggestion goes."""
    spec, asked = found.spec, {each.field for each in found.questions}
    kind = {"brier": "risks", "squared_error": "amounts", "score": "scores"}.get(
        spec.get("metric", ""), "classes"
    )
    answers = {f"columns.{role}": [name] for role, name in spec["columns"].items()}
    answers |= {
        "kind": ["times" if "horizon" in asked else kind],
        "long": ["on"] * ("arms" in asked),
    }
    places = {column.name: str(at) for at, column in enumerate(found.columns)}
    answers["groups"] = [
        places[each if isinstance(each, str) else each["column"]] for each in spec["groups"]
    ]
    return answers


def place_of(error: AuditError, answers: Answers) -> str:
    """The name of the field that a refusal is about, or none."""
    names = [each.name for section in SECTIONS.values() for each in section]
    for fault in error.faults:
        path = (fault.pointer or "").strip("/").replace("/", ".")
        if path.startswith("groups"):
            return "groups"
        for name in names:
            is_its_column = name.startswith("columns.") and fault.column in (
                first(answers, name) or name[8:],
            )
            if (path and (name == path or name.startswith(f"{path}."))) or is_its_column:
                return name
    return ""
