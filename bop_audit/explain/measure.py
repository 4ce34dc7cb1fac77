"""How one metric's gains are written. Rounding never changes what a number says."""

from dataclasses import dataclass, replace
from decimal import ROUND_HALF_EVEN, Context, Decimal

from bop_audit.explain.wording import (
    ABSENT,
    DOWN,
    UP,
    exact,
    number,
    percent,
    share,
    significant,
    typeset,
)
from bop_audit.metrics.definition import Condition, Metric
from bop_audit.metrics.rates import ERROR
from bop_audit.schemas.result_benefit import Benefit
from bop_audit.schemas.result_groups import GroupGain

_WIDE = Context(prec=400)


@dataclass(frozen=True)
class Measure:
    condition: Condition

    def against(self, required_gain: float) -> "Measure":
        return Measure(replace(self.condition, required_gain=required_gain))

    @property
    def metric(self) -> Metric:
        return self.condition.metric

    @property
    def required(self) -> float:
        return self.condition.required_gain

    @property
    def name(self) -> str:
        return self.metric.words

    @property
    def title(self) -> str:
        return self.name[0].upper() + self.name[1:]

    @property
    def is_rate(self) -> bool:
        return self.metric.is_rate

    @property
    def unit(self) -> str:
        return "percentage points" if self.is_rate else f"units of {self.name}"

    @property
    def counted(self) -> str:
        """Who the metric uses."""
        return self.metric.rows.value[1]

    @property
    def settings(self) -> str:
        """A threshold or costs, as words to follow the name."""
        words, threshold, costs = "", self.condition.threshold, self.condition.costs
        if self.metric.reads_classes and threshold:
            words = f" at a threshold of {exact(threshold.personalized)}"
            if threshold.generic != threshold.personalized:
                words += f" ({exact(threshold.generic)} for the generic model)"
        if self.metric.takes_costs and costs:
            words += f", where a false alarm costs {exact(costs[0])}"
            words += f" and a missed case {exact(costs[1])}"
        return words

    @property
    def mark(self) -> str:
        return self.amount(self.required).replace("-", "−")

    def amount(self, value: float, rounding: str | None = None) -> str:
        """A gain or loss with its unit. A bound is rounded outwards, and a setting not at all."""
        digits = 12 if rounding is None else 2 if self.is_rate and abs(value) < 0.1 else 3
        text = number(value, digits, rounding or ROUND_HALF_EVEN, shift=2 * self.is_rate)
        if not self.is_rate:
            return text
        return f"{text} percentage point{'' if text in ('1', '-1') else 's'}"

    def size(
        self, value: float, generic_risk: float | None, rounding: str = ROUND_HALF_EVEN
    ) -> str:
        """An amount, followed by the same in terms that need no knowledge of the metric."""
        text, relative = self.amount(value, rounding), self._relative(value, generic_risk)
        if relative is None:
            return text
        if self.metric.cases:
            cases = number(relative, 2 + (abs(relative) >= 0.1), rounding, shift=3)
            return f"{text} ({cases} {self.metric.cases} in 1,000 {self.counted})"
        return f"{text} ({percent(relative, 2, rounding)} of the generic model's {self._loss})"

    def plain(self, gain: float | None, generic_risk: float | None) -> str:
        """The same terms, for a table's column under `plain_title`."""
        relative = None if gain is None else self._relative(gain, generic_risk)
        if relative is None:
            return ABSENT
        text = number(relative, 2, shift=3) if self.metric.cases else percent(relative, 2)
        return "+" * (relative > 0) + text.replace("-", "−")

    @property
    def plain_title(self) -> str:
        if self.metric.cases:
            return f"Gain in 1,000 {self.counted}"
        if self.condition.allocation:
            return "Relative lift"
        return f"Share of generic {self._loss}"

    @property
    def _loss(self) -> str:
        return self.metric.risk_words or self.name

    def _relative(self, gain: float, generic_risk: float | None) -> float | None:
        if self.metric.cases:
            return gain
        is_score = self.metric.higher_is_better and not self.metric.needs_label
        base = (generic_risk or 0) * (-1 if is_score else 1)
        return gain / base if base > 1e-300 else None

    def value(self, line: GroupGain | Benefit, model: str) -> float | None:
        """A model's risk, or for a metric such as AUC, where higher is better, its value."""
        fields = self.metric.merit_fields or ("generic_risk", "personalized_risk")
        found: float | None = getattr(line, fields[model == "personalized"])
        return found

    def finding(self, finding: str | None) -> str:
        if finding == "certified":
            return "Passes" if self.required else "Benefits"
        if finding == "violated":
            return "Falls short" if self.required > 0 else "Harmed"
        return "Cannot tell" if finding else "Not judged"

    def risk(self, value: float | None) -> str:
        return share(value, 2) if self.is_rate else significant(value, 4)

    def gain(self, value: float | None, rounding: str = ROUND_HALF_EVEN) -> str:
        """With as many digits as keep it on its own side of zero and of the required gain."""
        if value is None:
            return ABSENT
        shift = 2 * self.is_rate
        true, mark = (Decimal(repr(x + 0.0)).scaleb(shift) for x in (value, self.required))
        place = -2 if self.is_rate else true.adjusted() - 2 if true else 0
        while True:
            shown = true.quantize(Decimal(1).scaleb(place), rounding, _WIDE)
            if all(shown.compare(line) == true.compare(line) for line in (Decimal(0), mark)):
                return "+" * (shown > 0) + typeset(shown)
            place -= 1

    def bounds(self, lower: float | None, upper: float | None) -> str:
        if lower is None:
            return ABSENT
        if upper is None:  # with clusters, an upper bound can need more of them
            return f"at least {self.gain(lower, DOWN)}"
        return f"{self.gain(lower, DOWN)} to {self.gain(upper, UP)}"


RATE = Measure(Condition(ERROR))
