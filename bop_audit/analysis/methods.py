"""Which ways to bound gains suit a metric's observations."""

from typing import assert_never

from bop_audit.analysis.row_methods import AucDirichlet, DeLong, Dirichlet, Melded, Method, Student
from bop_audit.analysis.survey_methods import Clustered, SurveyT
from bop_audit.arrays import Amounts
from bop_audit.metrics.definition import Condition
from bop_audit.metrics.observations import Disagreements, Observed, Placements, RealGains


def methods_for(observed: Observed, condition: Condition) -> list[Method]:
    """The first is the one that sets the verdict."""
    methods: list[Method]
    rarer_label_rows: Amounts | None = None
    match observed.sample:
        case Disagreements() as counts:
            methods = [Melded(observed, counts)]
        case RealGains() as gains:
            if gains.bins is None:
                return [Student(observed, gains)]
            known, rarer_label_rows = condition.reach, gains.rarer_label_rows
            careful = Dirichlet(observed, gains, gains.bins, known or gains.largest, bool(known))
            methods = [careful, Student(observed, gains)]
        case Placements() as placements:
            textbook = DeLong(observed, placements)
            methods = [AucDirichlet(observed, placements), textbook]
            rarer_label_rows = textbook.rarer_label_rows() if observed.survey else None
        case other:
            assert_never(other)
    if observed.survey is not None:
        student = SurveyT(observed, observed.survey, rarer_label_rows, condition.reach)
        is_clustered = observed.survey.is_clustered
        methods = [Clustered(methods[0], student) if is_clustered else methods[0], student]
    return methods[::-1] if condition.asymptotic else methods
