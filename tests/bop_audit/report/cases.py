"""Synthetic audits of every kind that a report must show, and a reader for the pages."""

import itertools
import math
import random
from html.parser import HTMLParser

from bop_audit.library import run_audit
from bop_audit.schemas.input_limits import InputLimits
from bop_audit.schemas.spec_checks import parse_spec

LONG_NAMES = [
    "Northern Metropolitan Teaching Hospitals and Community Outreach Trust, east campus",
    "x" * 200,
    "東京都千代田区丸の内一丁目の外来患者と入院患者",
    "القاهرة الكبرى ٢٠",
    "उत्तर प्रदेश",
    "Κεντρική Μακεδονία",
    None,
]


def lines(group, rows, helped, hurt):
    """A third are positive; a tenth of each class is wrong under both models."""
    found = []
    for label, share in ((1, 1 / 3), (0, 2 / 3)):
        size, up, down = (round(count * share) for count in (rows, helped, hurt))
        cells = {(1, 0): up, (0, 1): down, (1, 1): size // 10}
        cells[0, 0] = size - sum(cells.values())
        found += [
            {**group, "label": label, "generic": label ^ a, "personalized": label ^ b, "n": n}
            for (a, b), n in cells.items()
        ]
    return found


def body(groups, attribute="site", **spec):
    """`groups` maps each value to its rows, helped and hurt."""
    data = [line for name, size in groups.items() for line in lines({attribute: name}, *size)]
    return {"groups": [attribute], "columns": {"count": "n"}, "data": data, **spec}


def with_envy_and_tradeoff(request):
    """Reporting the first group gives the generic prediction; any other changes nothing."""
    (attribute,) = request["groups"]
    names = list(dict.fromkeys(line[attribute] for line in request["data"]))
    for line in request["data"]:
        line["score"] = 0.1 + 0.5 * line["personalized"] + 0.25 * line["generic"]
        for at, name in enumerate(names):
            line[f"as {name}"] = line["personalized" if at else "generic"]
    columns = {f"as {name}": {attribute: name} for name in names}
    return {**request, "envy": {"columns": columns}, "tradeoff": {"score": "score"}}


def many_groups():
    draw = random.Random(0).randrange
    names = [f"flag_{at}" for at in range(10)]
    data = [
        line
        for bits in itertools.product("01", repeat=10)
        for line in lines(dict(zip(names, bits, strict=True)), 300, draw(60), draw(30))
    ]
    return {"groups": names, "columns": {"count": "n"}, "data": data, "bootstrap": {"resamples": 0}}


def regression(scale=1.0):
    normal = random.Random(0).gauss
    data = [
        {
            "site": site,
            "label": 0,
            "generic": normal(0, 3) * scale,
            "personalized": normal(0, spread) * scale,
        }
        for site, rows, spread in (("north", 920, 2), ("south", 80, 2.8), ("west", 12, 2))
        for _ in range(rows)
    ]
    return {"groups": ["site"], "metric": "squared_error", "data": data}


def probabilities(**spec):
    rng = random.Random(0)
    data = []
    for site, rows, shift in (("north", 600, 0.5), ("south", 300, -0.8), ("west", 4, 0)):
        for _ in range(rows):
            base = rng.gauss(-1.5, 1)
            generic, risk = (1 / (1 + math.exp(-odds)) for odds in (base, base + shift))
            label = int(rng.random() < risk)
            data.append({"site": site, "label": label, "generic": generic, "personalized": risk})
    return {"groups": ["site"], "data": data, "calibration": True, **spec}


GAINING = {"north": (3000, 240, 60), "south": (1500, 120, 45)}
MIXED = {"north": (3000, 240, 60), "south": (300, 15, 9), "west": (900, 18, 81)}
CASES = {
    "certified": lambda: body(
        GAINING,
        model={"name": "triage", "version": 3},
        guards=[{"metric": "fnr", "required_gain": -0.02}],
    ),
    "violated": lambda: with_envy_and_tradeoff(body(MIXED)),
    "inconclusive": lambda: body(
        {**GAINING, "east": (300, 15, 9), "west": (150, 6, 9), "island": (30, 0, 0)},
        guards=[{"metric": "fpr"}],
        expected_groups=[{"site": "abroad"}],
        exclude_groups=[{"site": "island"}],
    ),
    "regression": regression,
    "net_benefit": lambda: probabilities(
        metric="net_benefit", threshold=0.15, guards=[{"metric": "auc"}, {"metric": "brier"}]
    ),
    "one_models_auc": lambda: probabilities(metric="auc", columns={"generic": None}),
    "huge_losses": lambda: regression(1e40),
    "one_model": lambda: body(MIXED, columns={"count": "n", "generic": None}),
    "one_group": lambda: body({"north": (3000, 240, 60)}),
    "identical_models": lambda: body({"north": (3, 0, 0)}),
    "tradeoff_alone": lambda: {
        **with_envy_and_tradeoff(body(MIXED)),
        "columns": {"count": "n", "generic": None, "personalized": None},
        "envy": None,
        "tradeoff": {"score": "score", "gammas": [0, 0.5]},
    },
    "infinite_entropy": lambda: body(MIXED, metric="fnr", entropy={"a": 1, "c": 1}),
    "billions": lambda: body(
        {name: [count * 10**6 for count in size] for name, size in MIXED.items()},
        required_gain=0.02,
    ),
    "many_groups": many_groups,
    "long_names": lambda: with_envy_and_tradeoff(
        body(
            {name: (900, 18 * at, 60) for at, name in enumerate(LONG_NAMES)},
            attribute="Район обслуживания поликлиники",
            model={"name": "readmission_risk_" * 8, "version": "2f9c1e7d" * 5},
            metadata={"source": "s3-export/" * 20},
        )
    ),
}


def audit_of(request):
    spec = parse_spec({name: value for name, value in request.items() if name != "data"})
    return run_audit(request["data"], spec, InputLimits())


def report(audit, **options):
    return audit.result.report(**options)


class Page(HTMLParser):
    """`text` has all that a reader or a screen reader gets; `rows` has each table's lines."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.rows, self._parts, self._open = [], [], [], None
        self.feed(html)
        self.text = " ".join("".join(self._parts).split())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))
        self._parts.append(dict(attributes).get("aria-label", ""))
        if tag == "tr":
            self.rows.append([])
        if tag in ("td", "th"):
            self.rows[-1].append("")
        if tag in ("td", "th", "style"):
            self._open = tag

    def handle_endtag(self, tag):
        if tag == self._open:
            self._open = None
        if tag in ("td", "th", "dt", "dd", "div", "text"):
            self._parts.append(" ")

    def handle_data(self, data):
        if self._open != "style":
            self._parts.append(data)
        if self._open in ("td", "th"):
            self.rows[-1][-1] += data
