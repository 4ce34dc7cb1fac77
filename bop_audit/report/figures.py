"""Figures as they appear in tables and charts. Rounding never changes what a figure says."""

from dataclasses import dataclass
from decimal import ROUND_HALF_EVEN, Context, Decimal

from bop_audit.analysis import wording
from bop_audit.metrics.catalogue import METRICS
from bop_audit.metrics.definition import Condition, Metric
from bop_audit.schemas.result_benefit import Benefit
from bop_audit.schemas.result_groups import GroupGain

ABSENT = "–"
_WIDE = Context(prec=400)


def _written(value: Decimal) -> str:
    plain = not value or -7 < value.adjusted() < 12
    return (f"{value:,f}" if plain else f"{value.normalize():e}").replace("-", "−")


def significant(value: float | None, digits: int = 3) -> str:
    if value is None:
        return ABSENT
    return _written(Decimal(f"{value:.{digits - 1}e}")) if value else "0"


def exact(value: float | Decimal) -> str:
    """A setting or a tick, with no trailing zeros."""
    return _written(Decimal(f"{value:.12g}").normalize()) if value else "0"


def share(value: float | None, decimals: int = 1) -> str:
    if value is None:
        return ABSENT
    step = 10.0 ** -(decimals + 2)
    if 0 < value < step / 2:
        return f"<{step:.{decimals}%}"
    return f">{1 - step:.{decimals}%}" if 1 - step / 2 < value < 1 else f"{value:.{decimals}%}"


def p_value(value: float | None) -> str:
    if value is None:
        return ABSENT
    return "< 0.001" if value < 0.001 else wording.number(value, 2, wording.UP)


def compact(count: float) -> str:
    for size, suffix in ((1e15, ""), (1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k")):
        if count >= size:
            return f"{count / size:g}{suffix}" if suffix else exact(count)
    return f"{count:g}"


@dataclass(frozen=True)
class Measure:
    """A metric with its pass mark, which together say how its figures are written."""

    metric_name: str
    required: float
    settings: str = ""  # a threshold or costs, as words to follow the name

    @classmethod
    def of(cls, condition: Condition) -> "Measure":
        settings, threshold = "", condition.threshold
        if condition.metric.reads_classes and threshold:
            settings = f" at a threshold of {exact(threshold.personalized)}"
            if threshold.generic != threshold.personalized:
                settings += f" ({exact(threshold.generic)} for the generic model)"
        if condition.metric.takes_costs and condition.costs:
            false_alarm, missed = map(exact, condition.costs)
            settings += f", where a false alarm costs {false_alarm} and a missed case {missed}"
        return cls(condition.metric.name, condition.required_gain, settings)

    @property
    def metric(self) -> Metric:
        return METRICS[self.metric_name]

    @property
    def name(self) -> str:
        return self.metric.words

    @property
    def title(self) -> str:
        return self.name[0].upper() + self.name[1:]

    def value(self, line: GroupGain | Benefit, model: str) -> float | None:
        """A model's figure on this metric: its risk, or for a merit such as AUC, the merit."""
        fields = self.metric.merit_fields or ("generic_risk", "personalized_risk")
        found: float | None = getattr(line, fields[model == "personalized"])
        return found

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
    def mark(self) -> str:
        return wording.amount(self.required, self.metric).replace("-", "−")

    def finding(self, finding: str | None) -> str:
        if finding is None:
            return "Not judged"
        if finding == "inconclusive":
            return "Cannot tell"
        if finding == "certified":
            return "Passes" if self.required else "Benefits"
        return "Fails" if self.required else "Harmed"

    def risk(self, value: float | None) -> str:
        return share(value, 2) if self.is_rate else significant(value, 4)

    def gain(self, value: float | None, rounding: str = ROUND_HALF_EVEN) -> str:
        """With as many digits as keep it on its own side of zero and of the pass mark."""
        if value is None:
            return ABSENT
        shift = 2 * self.is_rate
        true, mark = (Decimal(repr(x + 0.0)).scaleb(shift) for x in (value, self.required))
        place = -2 if self.is_rate else true.adjusted() - 2 if true else 0
        while True:
            shown = true.quantize(Decimal(1).scaleb(place), rounding, _WIDE)
            if all(shown.compare(line) == true.compare(line) for line in (Decimal(0), mark)):
                return "+" * (shown > 0) + _written(shown)
            place -= 1

    def bounds(self, lower: float | None, upper: float | None) -> str:
        if lower is None:
            return ABSENT
        if upper is None:  # with clusters, an upper bound can need more of them
            return f"at least {self.gain(lower, wording.DOWN)}"
        return f"{self.gain(lower, wording.DOWN)} to {self.gain(upper, wording.UP)}"
