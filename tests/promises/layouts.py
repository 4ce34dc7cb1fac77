"""Tally files of each layout and metric that came with version 3, and the figures they gave."""

import json

import bop_audit
from tests.bop_audit.feature_pairs import case

KINDS = {
    "long_form": ("score", ("guard on other columns", "long form")),
    "classes": ("log_loss", ("weights", "three classes")),
    "events": ("brier", ("calibration", "time to an event")),
    "experiment": ("score", ("repeats", "experiment")),
    "amounts": ("deviance", ("clusters", "calibration")),
    "grid": ("auc", ("slices", "without")),
}


def figures(tally_file, spec):
    result = bop_audit.audit(bop_audit.Tally.load(tally_file), **spec)
    return {json.dumps(line.group): [line.rows, line.gain] for line in result.groups}


def record_layouts(folder):
    expected = {}
    for name, kind in KINDS.items():
        tables, spec = case(*kind)
        bop_audit.make_tally(**tables, **spec).save(path := folder / f"{name}.tally")
        expected[name] = {"spec": spec, "figures": figures(path, spec)}
    (folder / "layouts.json").write_text(json.dumps(expected, indent=1) + "\n")
