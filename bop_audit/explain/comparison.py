"""Two audits side by side, in words."""

from bop_audit.explain.wording import counted, listed
from bop_audit.schemas.comparison import ComparedAudit, SpecDifference

_LABELS = ("model", "metadata")  # they say whose audit it is, and change no statistic


def summarise_comparison(
    sides: tuple[ComparedAudit, ComparedAudit],
    differences: list[SpecDifference],
    changed: int,
    unmatched: int,
    shared: int,
) -> str:
    first, second = (side.verdict or "none" for side in sides)
    sentences = [
        f"Both verdicts are {first}."
        if first == second
        else f"The verdict is {first} in this audit, and {second} in the other.",
        f"The finding differs in {changed:,} of the {counted(shared, 'group')} that both have."
        if shared
        else "They have no group in common.",
    ]
    if unmatched and shared:
        sentences.append(f"In only one of them: {counted(unmatched, 'group')}.")
    fields = dict.fromkeys(each.member.partition(".")[0] for each in differences)
    if terms := [f"`{name}`" for name in fields if name not in _LABELS]:
        sentences.append(f"The specs differ in {listed(terms)}, so the gains may not be alike.")
    sentences.append(
        "No difference is tested, since the rows may overlap. To test one version against "
        "another, audit it with the other's predictions as `generic`."
    )
    return " ".join(sentences)
