"""Weights, repeated people and clusters, against R, peers and sums worked out from the rows."""

import io
import shutil
import subprocess
import uuid

import numpy as np
import polars as pl
import pytest
from scipy import stats
from typer.testing import CliRunner

import bop_audit
from app.cli.auditing import commands
from tests.bop_audit.tables.tables import WRITERS, close_to, flat, refused, send

AVERAGED = {"columns": {"subject": "id"}, "repeats": "average"}
SURVEY = {"weight": "w", "cluster": "site", "stratum": "region"}


def visits(size=900, seed=0):
    """Synthetic visits of about a third as many people, each in one group and at one site."""
    rng = np.random.default_rng(seed)
    person = rng.integers(0, size // 3, size)
    label = (rng.random(size) < 0.35).astype(int)

    def scores(noise):
        return np.clip(rng.normal(0.3 + 0.35 * label, noise), 0.01, 0.99).round(4)

    columns = {"id": person, "g": np.array(["a", "b", "c"])[person % 3], "label": label}
    columns |= {"generic": scores(0.25), "personalized": scores(0.18)}
    # The group `c` has no rows at some sites.
    site = person // 3 % np.where(person % 3 == 2, 2, 4)
    return pl.DataFrame(
        columns
        | {"w": rng.lognormal(0, 0.8, size).round(3), "site": site, "region": person // 12 % 3}
    )


def audit(table, **spec):
    return bop_audit.audit(table, **{"groups": "g", "threshold": 0.5} | spec)


def lines(result):
    return sorted(result.groups, key=lambda line: line.group["g"])


def refusal(table, **spec):
    with pytest.raises(bop_audit.AuditError) as caught:
        audit(table, **spec)
    return caught.value


def loss(metric, model):
    if metric == "brier":
        return (pl.col(model) - pl.col("label")) ** 2
    return ((pl.col(model) >= 0.5) != pl.col("label").cast(bool)).cast(float)


def with_gains(table, metric):
    return table.with_columns(x=loss(metric, "generic") - loss(metric, "personalized"))


@pytest.mark.parametrize(("rows", "max_weight"), [(180, 20), (1050, None)])
def test_weighted_bounds_are_the_quantiles_of_drawn_weights(rows, max_weight):
    table = with_gains(visits(rows), "brier")
    rng = np.random.default_rng(1)
    ratio = table.group_by("g").agg(pl.col("w").max() / pl.col("w").mean())["w"].max()
    result = audit(table, metric="brier", columns={"weight": "w"}, max_weight=max_weight)
    assert result.guaranteed == (max_weight is not None)
    for line in lines(result):
        x, w = table.filter(g=line.group["g"])["x", "w"].to_numpy().T
        unseen = max_weight or 3 * ratio * w.mean()
        mass = rng.exponential(size=(40_000, len(w) + 1)) * np.append(w, unseen)
        lower = np.quantile(mass @ np.append(x, -1) / mass.sum(axis=1), 0.05)
        upper = np.quantile(mass @ np.append(x, 1) / mass.sum(axis=1), 1 - 0.05 / 3)
        assert line.gain == pytest.approx(np.average(x, weights=w))
        assert line.effective_rows == pytest.approx(w.sum() ** 2 / (w**2).sum())
        assert (line.lower - line.gain, line.upper - line.gain) == pytest.approx(
            (lower - line.gain, upper - line.gain), rel=0.02
        )


R_SURVEY = """
    suppressMessages(library(survey))
    rows <- read.csv(commandArgs(TRUE))
    designs <- list(
      svydesign(~site, strata = ~region, weights = ~w, nest = TRUE, data = rows),
      svydesign(~site, weights = ~I(1 + 0 * w), data = rows),
      svydesign(~1, weights = ~w, data = rows))
    for (design in designs) for (x in c("brier", "error", "fnr")) {
      used <- subset(design, g != "left out" & (x != "fnr" | label == 1))
      found <- svyby(reformulate(x), ~g, used, svymean)
      for (at in 1:3) {
        freedom <- degf(subset(used, g == found$g[at]))
        cat(sprintf("%.17g", c(found[at, 2:3], freedom)), "\\n")
      }
    }"""


@pytest.mark.full
def test_standard_errors_and_degrees_of_freedom_are_those_of_r(tmp_path):
    if not shutil.which("Rscript"):
        pytest.skip("R was not found")
    # One whole cluster is excluded, and still counts as sampled.
    gone = (pl.col("site") == 3) & (pl.col("region") == 1)
    table = visits().with_columns(g=pl.when(gone).then(pl.lit("left out")).otherwise("g"))
    gains = {name: with_gains(table, name)["x"] for name in ("brier", "error", "fnr")}
    table.with_columns(**gains).write_csv(tmp_path / "rows.csv")
    printed = subprocess.check_output(["Rscript", "-e", R_SURVEY, tmp_path / "rows.csv"], text=True)

    ours = [
        (line.gain, line.standard_error, line.degrees_of_freedom)
        for columns in (SURVEY, {"cluster": "site"}, {"weight": "w"})
        for metric in gains
        for line in lines(
            audit(table, metric=metric, columns=columns, exclude_groups=[{"g": "left out"}])
        )
    ]
    assert np.array(ours) == pytest.approx(np.loadtxt(io.StringIO(printed)), rel=1e-9)


def drawn_cluster_bounds(rows, levels, rng):
    """From the clusters' totals and one unseen cluster, by drawing their weights."""
    x, h = rows.group_by("site").agg(pl.col("x").mean(), pl.len())["x", "len"].to_numpy().T
    h = h / h.sum()
    z = h * (x - x @ h) / (1 - h)
    z -= z.mean()
    mass = rng.exponential(size=(100_000, len(z) + 1))
    for side, level in zip((1, -1), levels, strict=True):
        shift = mass @ np.append(side * z, -2 * abs(z).max()) / (mass @ np.append(h, h.max()))
        yield x @ h + side * np.quantile(shift, level)


def test_a_clustered_bound_is_the_widest_of_three():
    table = visits(2700).with_columns(site=pl.col("id") // 3 % 60)
    is_harmed = (pl.col("site") < 5) & (pl.col("g") == "a")
    harmed = pl.when(is_harmed).then(1 - pl.col("personalized")).otherwise("personalized")
    table = with_gains(table.with_columns(personalized=harmed), "error")
    plain, found = audit(table), audit(table, columns={"cluster": "site"})
    textbook = audit(table, columns={"cluster": "site"}, bounds="asymptotic")
    rng = np.random.default_rng(0)
    for row, line, student in zip(*map(lines, (plain, found, textbook)), strict=True):
        t = stats.t(line.degrees_of_freedom, line.gain, line.standard_error)
        assert (student.lower, student.p_value) == pytest.approx((t.ppf(0.05), t.cdf(0)))
        lower, upper = drawn_cluster_bounds(table.filter(g=line.group["g"]), (0.05, 0.05 / 3), rng)
        widest = min(row.lower, t.ppf(0.05), lower), max(row.upper, t.isf(0.05 / 3), upper)
        assert np.subtract((line.lower, line.upper), line.gain) == pytest.approx(
            np.subtract(widest, line.gain), rel=0.02
        )
        assert line.p_value >= max(row.p_value, t.cdf(0), 0.9**line.effective_clusters) * 0.999
    assert (found.guaranteed, found.bop.method, textbook.bop.method) == (
        False,
        "clustered",
        "survey_t",
    )


def test_the_clustered_error_of_auc_sums_both_classes_placements():
    table = visits()
    for line in lines(audit(table, metric="auc", threshold=None, columns=SURVEY)):
        rows = table.filter(g=line.group["g"])
        positive, w, z = rows["label"].to_numpy() == 1, rows["w"].to_numpy(), np.zeros(rows.height)
        shares = w[positive] / w[positive].sum(), w[~positive] / w[~positive].sum()
        before, after = (
            np.sign(scores[positive][:, None] - scores[~positive]) / 2
            for scores in rows["generic", "personalized"].to_numpy().T
        )
        gain = shares[0] @ (after - before) @ shares[1]
        z[positive] = shares[0] * ((after - before) @ shares[1] - gain)
        z[~positive] = shares[1] * (shares[0] @ (after - before) - gain)
        totals = np.bincount(rows["region"] * 4 + rows["site"], z, 12).reshape(3, 4)
        assert line.gain == pytest.approx(gain, abs=3e-4)
        assert line.standard_error == pytest.approx(
            (4 * totals.var(axis=1, ddof=1)).sum() ** 0.5, rel=0.01
        )


@pytest.mark.full
def test_weighted_auc_and_parity_are_those_of_scikit_learn_and_fairlearn(shared):
    from fairlearn import metrics
    from sklearn.metrics import roc_auc_score

    table, spec = (
        pl.read_csv(shared / "data" / "nhanes2_survey.csv"),
        {"groups": "race", "columns": {"weight": "weight"}},
    )
    for line in bop_audit.audit(table, metric="auc", **spec).groups:
        rows = table.filter(race=line.group["race"])
        exact = []
        for model in ("generic", "personalized"):
            whole = roc_auc_score(rows["label"], rows[model], sample_weight=rows["weight"])
            assert getattr(line, f"{model}_auc") == pytest.approx(whole, abs=1e-9)
            exact.append(whole)
        assert line.lower < exact[1] - exact[0] < line.upper
    given = {
        "sensitive_features": table["race"].to_numpy(),
        "sample_weight": table["weight"].to_numpy(),
    }
    for entry in bop_audit.audit(table, threshold=0.42, **spec).parity:
        pair = table["label"].to_numpy(), (table[entry.model] >= 0.42).cast(int).to_numpy()
        for name, value in entry.model_dump(exclude={"model"}).items():
            assert value == pytest.approx(getattr(metrics, name)(*pair, **given), rel=1e-9)


def described(result):
    """The figures of calibration and of the trade-off that do not depend on a size."""
    curves = [
        [each.treat_all, [m.net_benefit for m in each.models]] for each in result.calibration.curves
    ]
    ratios = [entry.ratio for line in lines(result) for entry in line.calibration]
    return flat([curves, ratios, [rule.model_dump() for rule in result.tradeoff.thresholds]])


def test_calibration_and_the_tradeoff_weigh_rows_as_copies_would():
    table = visits(300).with_columns(pl.col("w").ceil())
    spec = {"calibration": True, "tradeoff": {"score": "personalized"}}
    copies = table[np.repeat(np.arange(300), table["w"].cast(int))]
    assert described(audit(table, columns={"weight": "w"}, **spec)) == close_to(
        described(audit(copies, **spec))
    )


def test_a_line_with_a_count_and_a_weight_is_that_many_weighted_people():
    table = visits(300).with_columns(n=pl.col("id") % 4)
    copies = table[np.repeat(np.arange(300), table["n"])].drop("n")
    counted = audit(table, columns=SURVEY | {"count": "n"})
    assert flat(counted.model_dump()) == close_to(flat(audit(copies, columns=SURVEY).model_dump()))


@pytest.mark.parametrize("metric", ["error", "fnr", "brier"])
@pytest.mark.parametrize("design", [{}, SURVEY], ids=["plain", "survey"])
def test_averaging_is_the_audit_of_each_persons_mean_losses(metric, design):
    table = visits().with_columns(label=pl.when(pl.int_range(900) % 50 > 0).then("label"))
    kept = table.drop_nulls().with_columns(pl.col("w").mean().over("id"))
    means = (
        kept.filter(pl.col("label") >= (metric == "fnr"))
        .group_by("id", "g", "site", "region", "w")
        .agg(
            generic=loss(metric, "generic").mean(), personalized=loss(metric, "personalized").mean()
        )
    )
    expected = audit(means, metric="loss", threshold=None, max_difference=1, columns=design)
    found = audit(
        table,
        metric=metric,
        columns=design | {"subject": "id"},
        repeats="average",
        on_missing="drop",
    )
    for line, other in zip(lines(found), lines(expected), strict=True):
        names = (
            "rows",
            "generic_risk",
            "gain",
            "lower",
            "upper",
            "effective_rows",
            "degrees_of_freedom",
        )
        assert [getattr(line, n) or 0 for n in names] == pytest.approx(
            [getattr(other, n) or 0 for n in names], rel=1e-3
        )
    assert (found.data.rows, found.data.lines, found.data.rows_dropped) == (
        kept["id"].n_unique(),
        900,
        18,
    )
    assert found.guaranteed == (not design)


def test_descriptive_sections_weigh_a_row_by_its_share_of_the_person():
    table, spec = visits(300), {"calibration": True, "tradeoff": {"score": "personalized"}}
    shares = audit(table.with_columns(w=1 / pl.len().over("id")), columns={"weight": "w"}, **spec)
    found = audit(table, **AVERAGED, **spec)
    assert described(found) == close_to(described(shares))
    assert [e.total for e in found.entropy] == pytest.approx([e.total for e in shares.entropy])
    assert found.parity[1].model_dump() == pytest.approx(shares.parity[1].model_dump())


def test_a_person_is_one_whatever_the_spelling_the_format_or_the_batch(tmp_path, monkeypatch):
    table = visits(300).with_columns(pl.col("g").replace({"a": "female"}))
    expected = flat([line.model_dump() for line in lines(audit(table, metric="brier", **AVERAGED))])
    odd = pl.int_range(300) % 5 == 0
    messy = table.with_columns(
        id=pl.format("{}{}", "id", pl.when(odd).then(pl.lit(".0")).otherwise(pl.lit(""))),
        g=pl.when(odd, g="female").then(pl.lit("Female")).otherwise("g"),
    )
    monkeypatch.setattr("bop_audit.tables.spill.ROWS_AT_ONCE", 100)
    monkeypatch.setattr("bop_audit.tables.formats.text.BLOCK_BYTES", 4000)
    for name in ("csv", "json lines", "parquet"):
        (tmp_path / "table").write_bytes(WRITERS[name](messy.rows(), messy.columns))
        found = lines(audit(tmp_path / "table", metric="brier", **AVERAGED))
        assert flat([line.model_dump() for line in found]) == close_to(expected), name


def test_a_person_in_two_groups_counts_once_overall_and_leaves_no_slices():
    table = with_gains(visits().with_columns(year=pl.int_range(900) % 2), "error")
    result = audit(table, groups=["g", "year"], **AVERAGED)
    mean = table.group_by("id").agg(pl.col("x").mean())["x"].mean()
    assert (result.decision.overall.gain, result.bop.overall_gain) == pytest.approx((mean, mean))
    assert result.slices is None
    assert "two groups" in result.slices_reason
    assert audit(table, explore="year", **AVERAGED).slices is None
    assert audit(table, explore="site", **AVERAGED).slices.count == 14
    tally = bop_audit.make_tally(table, groups=["g", "year"], threshold=0.5, **AVERAGED)
    assert refusal(tally).code == "tally_mismatch"


def test_averaged_tallies_add_with_a_warning_and_serve_only_their_own_spec():
    table, spec = visits(), {"groups": "g", "threshold": 0.5, **AVERAGED}
    parts = [
        bop_audit.make_tally(table.filter(pl.col("id") % 2 == odd), **spec) for odd in (0, 1, 2)
    ]
    added = bop_audit.audit(bop_audit.Tally.from_bytes(sum(parts).to_bytes()))
    assert flat([g.model_dump() for g in added.groups]) == close_to(
        flat([g.model_dump() for g in audit(table, **spec).groups])
    )
    assert "subjects_checked_in_parts" in [warning.code for warning in added.warnings]
    for change in ({"positive_label": 0}, {"repeats": "refuse"}, {"exclude_groups": [{"g": "a"}]}):
        assert refusal(parts[0], **change).code == "tally_mismatch"


def test_no_id_is_kept_in_a_tally():
    import zstandard

    named = {role: pl.format("secret-{}", role) for role in ("id", "site", "region")}
    spec = {
        "groups": "g",
        "threshold": 0.5,
        "columns": SURVEY | {"subject": "id"},
        "repeats": "average",
    }
    data = bop_audit.make_tally(visits().with_columns(**named), **spec).to_bytes()
    body = zstandard.decompress(data[12:])
    assert b"region" in body
    assert b"secret" not in body


@pytest.mark.parametrize(
    "spec", [{"columns": {"weight": "w"}}, AVERAGED, {"columns": {"cluster": "site"}}], ids=str
)
def test_what_needs_independent_equal_rows_is_null_with_a_reason(spec):
    result = audit(visits(), calibration=True, **spec)
    tests, entropy, line = result.bop.tests, result.entropy[1], result.groups[0]
    rate, total = line.rates[0].precision, line.calibration[0]
    assert {tests.mcnemar, tests.bootstrap, entropy.between_p_value, entropy.between_by_chance} == {
        None
    }
    assert {
        entropy.total_interval,
        entropy.change_interval,
        rate.lower,
        rate.upper,
        total.lower,
    } == {None}
    for reason in (tests.mcnemar_reason, tests.bootstrap_reason, entropy.interval_reason):
        assert "independent" in reason
    assert None not in (entropy.total, rate.estimate, total.ratio)
    for text in (
        result.summary,
        result.report(),
        result.report(format="markdown", min_group_size=5),
    ):
        assert "The gains are those of the" in text or "The bounds allow for the rows" in text


def test_the_limits_and_the_report_use_the_effective_size():
    table = visits()
    result, size = (
        audit(table, columns={"weight": "w"}),
        table["w"].sum() ** 2 / (table["w"] ** 2).sum(),
    )
    assert (result.data.rows, result.data.effective_rows) == (900, pytest.approx(size))
    assert result.limits.testing.rows == round(size)
    assert f"effective size of {round(size)}" in result.summary


def test_a_row_of_weight_0_is_dropped_whatever_else_it_holds():
    table = visits(300)
    idle = table[:7].with_columns(w=0.0, label=pl.lit(None, int))
    result = audit(pl.concat([idle, table]), columns={"weight": "w"})
    assert (result.data.rows, result.data.rows_dropped) == (300, 7)
    assert [g.lower for g in result.groups] == pytest.approx(
        [g.lower for g in audit(table, columns={"weight": "w"}).groups]
    )


def test_a_group_inside_one_cluster_has_no_bounds():
    result = audit(visits(), groups="site", columns={"cluster": "site"})
    assert {(line.lower, line.degrees_of_freedom) for line in result.groups} == {(None, 0)}
    assert result.verdict == "inconclusive"
    assert "too few clusters" in result.summary


@pytest.mark.parametrize(
    ("column", "value", "code"),
    [
        *(("w", value, "invalid_weight") for value in ("-1", "", "NaN", "inf", "heavy", "1e300")),
        *(("id", value, "missing_subject") for value in ("", " ", "NA")),
        ("site", "", "missing_cluster"),
        ("region", "null", "missing_stratum"),
    ],
)
def test_a_bad_value_is_refused_with_its_column_and_row(column, value, code):
    table = visits(120).cast(pl.String)
    table[4, column] = value
    spec = {
        "groups": ["g"],
        "threshold": 0.5,
        "columns": SURVEY | {"subject": "id"},
        "repeats": "average",
    }
    refused(send(table.write_csv().encode(), **spec), code, column=column, rows=[5])


def test_impossible_designs_are_refused_with_their_rows():
    table = visits(120).with_columns(
        id=pl.int_range(120) % 100, site=pl.int_range(120) % 4, region=0
    )
    table[7, "region"] = 9
    lone = refusal(table, columns=SURVEY)
    assert (lone.code, lone.faults[0].column, lone.faults[0].rows) == (
        "lone_cluster",
        "region",
        [8],
    )
    assert refusal(table.with_columns(site=1), columns={"cluster": "site"}).code == "lone_cluster"
    table[102, "site"] = 3
    moved = refusal(table, columns={"cluster": "site", "subject": "id"}, repeats="average")
    assert (moved.code, moved.faults[0].rows) == ("person_in_several_clusters", [3, 103])
    repeated = refusal(table, columns={"subject": "id"})
    assert ("average" in repeated.detail, "columns.cluster" in repeated.detail) == (True, True)
    people = visits(10_002).with_columns(site=pl.int_range(10_002))
    assert refusal(people, columns={"cluster": "site"}).code == "too_many_clusters"


def test_a_harm_on_an_unguarded_rate_is_judged_by_the_weights():
    rows = [("a", 1, 1, 0, 50.0)] * 60 + [("a", 1, 0, 1, 1.0)] * 90 + [("a", 0, 0, 0, 9.0)] * 99
    table = pl.DataFrame(rows * 7, ["g", "label", "generic", "personalized", "w"], orient="row")
    for columns, is_harmed in (({}, False), ({"weight": "w"}, True)):
        warnings = audit(table, threshold=None, columns=columns).warnings
        assert any(each.code == "unguarded_rate_harmed" for each in warnings) == is_harmed


def test_a_case_control_sample_with_its_weights_raises_no_doubt():
    rng = np.random.default_rng(0)
    risk = 1 / (1 + np.exp(4.5 - rng.normal(0, 1.2, 200_000)))
    label = rng.random(200_000) < risk
    table = pl.DataFrame({"g": "a", "label": label, "generic": risk**1.1, "personalized": risk})
    table = table.with_columns(w=np.where(label, 1, 200)).filter(
        label | (rng.random(200_000) < 0.005)
    )
    for metric in ("brier", "auc", "log_loss"):
        assert audit(table, metric=metric, threshold=None, columns={"weight": "w"}).doubts == []


def test_parts_that_read_their_labels_differently_cannot_be_added():
    table = visits(200).with_columns(id=pl.int_range(200), label=2 * pl.col("label") - 1)
    amounts = table.with_columns(pl.col("id") + 200, label=pl.col("id") % 5 - 1)
    spec = {"groups": "g", "metric": "squared_error", **AVERAGED}
    parts = [bop_audit.make_tally(each, **spec) for each in (table, amounts)]
    assert refusal(sum(parts), threshold=None).code == "tally_mismatch"


def test_a_part_may_hold_nothing_but_fallback_or_excluded_groups():
    table = visits(300)
    spec = {
        "groups": "g",
        "threshold": 0.5,
        "fallback_groups": [{"g": "a"}],
        "exclude_groups": [{"g": "b"}],
        **AVERAGED,
    }
    added = bop_audit.audit(
        sum(bop_audit.make_tally(table.filter(g=name), **spec) for name in "abc")
    )
    assert flat([g.model_dump() for g in added.groups]) == close_to(
        flat([g.model_dump() for g in audit(table, **spec).groups])
    )


@pytest.mark.parametrize("kind", ["uuid", "text"])
def test_one_command_knows_a_person_and_a_cluster_in_files_of_two_formats(tmp_path, kind):
    table = visits(200).with_columns(site=pl.datetime(2024, 1, 1 + pl.col("site"), 8))
    uuids = [uuid.uuid5(uuid.NAMESPACE_OID, str(person)) for person in table["id"]]
    text = [str(each).upper() if kind == "uuid" else each.hex[:9] for each in uuids]
    raw = [each.bytes for each in uuids] if kind == "uuid" else [each.encode() for each in text]
    table.with_columns(id=pl.Series(text)).write_csv(tmp_path / "a.csv")
    table.with_columns(id=pl.Series(raw)).write_parquet(tmp_path / "b.parquet")
    files = [str(tmp_path / name) for name in ("a.csv", "b.parquet")]
    flags = "--groups g --threshold 0.5 --subject id --repeats average --cluster site --output"
    done = CliRunner().invoke(commands, ["tally", *files, *flags.split(), str(tmp_path / "both")])
    assert done.exit_code == 0, done.exception
    data = bop_audit.audit(tmp_path / "both").data
    assert (data.rows, data.lines, data.clusters) == (table["id"].n_unique(), 400, 4)


def test_neither_weights_nor_copies_raise_a_doubt_that_the_people_would_not():
    rng = np.random.default_rng(22)
    risk = rng.uniform(0.78, 0.98, 30_000)
    label = rng.random(30_000) < risk
    table = pl.DataFrame({"g": "a", "label": label, "generic": risk - 0.05, "personalized": risk})
    sample = table.with_columns(w=np.where(label, 10, 1)).filter(
        ~label | (rng.random(30_000) < 0.1)
    )
    assert audit(sample, metric="brier").open_doubts
    assert not audit(sample, metric="brier", columns={"weight": "w"}).doubts

    people = visits(200).with_columns(id=pl.int_range(200))
    leaning = people.with_columns(
        generic=rng.uniform(0.1, 0.9, 200) - 0.07 * people["label"].to_numpy()
    )
    copies = pl.concat([leaning] * 20)
    assert audit(copies, metric="brier").open_doubts
    assert (
        audit(copies, metric="brier", **AVERAGED).doubts
        == audit(leaning, metric="brier").doubts
        == []
    )
