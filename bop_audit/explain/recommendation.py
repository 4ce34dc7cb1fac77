"""For a review board: the question, each group's status, and what to do next."""

from typing import NamedTuple

from bop_audit.explain.answer import action_of
from bop_audit.explain.measure import Measure
from bop_audit.schemas.result import Result
from bop_audit.schemas.result_groups import GroupResult
from bop_audit.schemas.spec import Spec

_STEPS = {
    "check_input": [
        "Do not release on this audit, and do not rely on its numbers.",
        "Have the submitter correct the table or the spec, and audit again.",
    ],
    "release": [
        "Release to people like those audited.",
        "Keep watch with a monitor, and audit again when the model or its people change.",
    ],
    "release_in_part": [
        "Serve each group its model, as the audit’s rollout lists them.",
        "Audit the mixed release later on new data, with the other groups as `fallback_groups`.",
    ],
    "keep_generic": [
        "Do not release the personalized model as it stands.",
        "If the team improves it, audit the new version on new data.",
    ],
    "collect_more": [
        "Do not read this as a pass, or as proof of harm.",
        "Audit a new and larger sample, or feed new data to a monitor until it decides.",
    ],
}


class Status(NamedTuple):
    """The one thing said of a group. Only the tone `certified` gets the personalized model."""

    tone: str | None
    words: str

    @property
    def gets(self) -> str:
        return "personalized" if self.tone == "certified" else "generic"


def status_of(line: GroupResult, spec: Spec, result: Result) -> Status:
    measure = Measure(spec.condition)
    is_released = line.rollout == "personalized" if line.rollout else result.verdict == "certified"
    if is_released or line.finding in ("violated", None):
        return Status(line.finding, measure.finding(line.finding))
    for guard in result.guards:
        if any(g.group == line.group and g.finding == "violated" for g in guard.blocking_groups):
            return Status("violated", "Fails a guard")
    return Status("inconclusive", "Not confirmed" if line.finding == "certified" else "Cannot tell")


def question(spec: Spec) -> str:
    if len(spec.models) == 2:
        claims = "? And does ".join(_claim(Measure(condition)) for condition in spec.conditions)
        return f"With the personalized model in place of the generic one, does {claims}?"
    if spec.models:
        return f"How does one model’s {spec.condition.metric.words} differ from group to group?"
    return "How much accuracy does it cost to spread a score’s mistakes more evenly?"


def _claim(measure: Measure) -> str:
    size, better = measure.amount(abs(measure.required)), measure.metric.direction
    if measure.required < 0:
        worse = "fall" if better == "rise" else "rise"
        return (
            f"every group avoid a {worse} of {size} or more in its {measure.name}{measure.settings}"
        )
    margin = f" by more than {size}" if measure.required > 0 else ""
    return f"every group’s {measure.name} {better}{margin}{measure.settings}"


def next_steps(result: Result) -> list[str]:
    steps, decision = [*_STEPS.get(action_of(result), ())], result.decision
    if decision and decision.fallback_groups and result.verdict == "certified":
        steps = ["Keep the mixed release as it is, and keep watch with a monitor."]
    if decision and decision.negligible and decision.action not in ("collect_more", "check_input"):
        steps.append("Ask whether the attributes are worth collecting from people at all.")
    return steps
