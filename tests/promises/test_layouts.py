import json

import pytest

from tests.promises.layouts import figures
from tests.promises.record import RELEASES

RECORDED = [
    pytest.param(path.with_name(f"{name}.tally"), each, id=f"{path.parent.name} {name}")
    for path in sorted(RELEASES.glob("*/layouts.json"))
    for name, each in json.loads(path.read_text()).items()
]


@pytest.mark.parametrize(("tally_file", "recorded"), RECORDED)
def test_a_released_tally_of_each_layout_gives_its_gains(tally_file, recorded):
    expected = {group: pytest.approx(each) for group, each in recorded["figures"].items()}
    assert figures(tally_file, recorded["spec"]) == expected
