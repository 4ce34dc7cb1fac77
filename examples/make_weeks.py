"""Write eight synthetic weekly batches, week-1.csv to week-8.csv, into the working folder.

The personalized model helps both groups until week 6. From then on it harms the older one.
"""

import random
from pathlib import Path

chance = random.Random(1)
for week in range(1, 9):
    lines = ["age,label,generic,personalized"]
    for age in ("under 60", "60 and over"):
        helped, hurt = (0.02, 0.08) if age == "60 and over" and week >= 6 else (0.065, 0.035)
        for _ in range(500):
            label, draw = int(chance.random() < 0.3), chance.random()
            generic_errs = draw < helped or draw > 0.9
            personalized_errs = draw > 0.9 - hurt
            lines.append(f"{age},{label},{label ^ generic_errs},{label ^ personalized_errs}")
    Path(f"week-{week}.csv").write_text("\n".join(lines) + "\n")
