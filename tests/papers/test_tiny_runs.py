"""The first paper's experiments and foresight's, from start to finish at a tiny size."""

import numpy as np
import polars as pl
import pytest

import offramp
from offramp.papers.experiments import run_experiment
from offramp.papers.fgcnn_sizes import STUDIES
from offramp.papers.sizes import Size
from offramp.report.page import write_page


@pytest.fixture(scope="module", autouse=True)
def one_process_and_a_fresh_store(tmp_path_factory):
    store = tmp_path_factory.mktemp("store")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LOKY_MAX_CPU_COUNT", "1")
        patch.setattr("offramp.study.store.cache_folder", lambda: store)
        yield


def tables_of(experiment, folder=None, logs=None):
    page = run_experiment(experiment, Size.TINY, logs)
    if folder:
        write_page(page, folder)
    return {name: table for part in page.parts for name, table in part.tables.items()}


@pytest.mark.parametrize("experiment", STUDIES)
def test_each_variant_of_fgcnn_is_trained_and_set_against_the_favourite(experiment):
    table, study = tables_of(experiment)[experiment], STUDIES[experiment]
    assert table[study.varied].to_list() == list(study.variants)
    assert table["Log loss"].n_unique() == len(table)
    favourite = table.row(by_predicate=pl.col("Verdict").is_null(), named=True)
    assert favourite[study.varied] == study.favourite
    others = table.drop_nulls("Verdict")
    np.testing.assert_allclose(others["Lead"], favourite["AUC"] - others["AUC"], atol=1e-12)
    assert (table["Cut short"] == 2).all()


def test_foresight_general_is_set_against_least_delay_in_worlds_of_evaluation_seeds():
    tables = tables_of("foresight-general")
    hard = tables["missed"].filter(pl.col("least-delay") > 2)
    ratios = hard["foresight-general"] / hard["least-delay"]
    assert tables["ratios"].row(0)[:3] == ("all", len(hard), ratios.median())


def test_edgecloudsims_logs_get_a_section_and_curves_of_their_own(tmp_path):
    random, rows = np.random.default_rng(0), 9000
    sizes = {name: random.integers(10, 99, rows) for name in ("Length", "Input", "Output")}
    log = pl.DataFrame({f"Task{name}": column for name, column in sizes.items()}).with_columns(
        Decision=pl.lit("EDGE"),
        Result=pl.Series(np.where(random.random(rows) < sizes["Input"] / 200, "fail", "success")),
        ServiceTime=pl.Series(random.uniform(0.1, 1, rows)),
    )
    (logs := tmp_path / "my logs").mkdir()
    log.write_csv(logs / "600_learnerOutputFile.cvs")
    tables = tables_of("removals", tmp_path, logs)
    base_rate = (log["Result"] == "fail").mean()
    entropy = -base_rate * np.log(base_rate) - (1 - base_rate) * np.log(1 - base_rate)
    np.testing.assert_allclose(tables["removals-logs"]["Log loss"], entropy, atol=0.03)
    assert (tmp_path / "figures" / "removals-logs-curves.svg").is_file()


def test_logs_are_refused_by_other_experiments_and_from_a_folder_without_any(tmp_path):
    with pytest.raises(offramp.InputError, match="predictors takes no --logs"):
        offramp.reproduce("predictors", logs=tmp_path)
    with pytest.raises(offramp.InputError, match="not a folder of EdgeCloudSim's logs"):
        offramp.reproduce("removals", logs=tmp_path)


def test_figure_11_takes_each_lead_from_the_misses_that_it_lists():
    tables = tables_of("predictors")
    assert len(tables["claims"]) == 6
    for claim in tables["claims"].iter_rows(named=True):
        missed = dict(tables[claim["Preset"]].select("Policy", "Mean").iter_rows())
        assert claim["Lead"] == pytest.approx(missed[claim["Rival"]] - missed["fgcnn"])
        assert 0 < missed["random"] < 100


@pytest.mark.parametrize(
    ("experiment", "section", "policies"),
    [
        ("foresight", "crossing", {"foresight", "optimal"}),
        ("foresight", "ring-congested-by-application", {"foresight-general", "least-delay"}),
        ("foresight-seeds", "ring-congested", {"seed 0", "seed 1"}),
        ("foresight-changes", "wan-halved", {"foresight", "frozen", "trained for it"}),
        ("foresight-ingredients", "crossing", {"whole", "no forecast", "no prices"}),
    ],
)
def test_foresights_experiments_compare_their_policies(experiment, section, policies):
    table = tables_of(experiment)[section]
    assert policies <= {name.rstrip(" †‡") for name in table["Policy"]}
