"""Print screening.csv: a synthetic test set for two models that predict who needs a follow-up.

The personalized model is more accurate overall, and worse for women of 60 and over.

    python examples/make_screening.py > examples/screening.csv
"""

import random

# For each group: its people, then the shares that only the personalized model gets right, and
# that only the generic one does.
GROUPS = {
    ("female", "18-39"): (900, 0.08, 0.02),
    ("female", "40-59"): (800, 0.07, 0.02),
    ("female", "60+"): (500, 0.02, 0.09),
    ("male", "18-39"): (900, 0.09, 0.02),
    ("male", "40-59"): (700, 0.08, 0.02),
    ("male", "60+"): (200, 0.05, 0.03),
}
PREVALENCE = 0.35
BOTH_WRONG = 0.10


def lines(seed: int = 1) -> list[str]:
    # Only random() is promised to give the same numbers in every Python version.
    uniform = random.Random(seed).random
    people = []
    for (sex, age), (size, helped, hurt) in GROUPS.items():
        for _ in range(size):
            label, draw = int(uniform() < PREVALENCE), uniform()
            generic_wrong = draw < helped + BOTH_WRONG
            personalized_wrong = helped <= draw < helped + BOTH_WRONG + hurt
            people.append(
                f"{sex},{age},{label},{label ^ generic_wrong},{label ^ personalized_wrong}"
            )
    return ["sex,age,label,generic,personalized", *sorted(people, key=lambda _: uniform())]


if __name__ == "__main__":
    print("\n".join(lines()))
