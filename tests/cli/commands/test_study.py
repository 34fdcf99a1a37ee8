import io
import json

import polars as pl
from click.testing import CliRunner
from sklearn.metrics import roc_auc_score

from careveil.questionnaires import instruments
from careveil.study import json_schema
from careveil_cli.main import cli
from tests.needs import public_file


def careveil(*arguments):
    result = CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.stderr
    return result.stdout


def test_from_tables_without_a_header_to_predictions_for_another_hospital(tmp_path):
    *sites, other = (public_file(f"data/uci_heart/processed.{name}.data") for name in ("cleveland", "va", "hungarian"))
    study, model = tmp_path / "heart.yaml", tmp_path / "heart.model"
    study.write_text(careveil("study", "init", sites[0], "--target", 14, "--above", 0))
    checked = careveil("study", "check", study, other)
    assert "294 rows, 294 patients" in checked
    assert "column_12: 291 missing" in checked
    careveil("simulate", study, "--site", sites[0], "--site", sites[1], "--epsilon", "none", "--out", model)
    predictions = pl.read_csv(io.StringIO(careveil("predict", model, other)))["prediction"]
    assert roc_auc_score([line[-1] != "0" for line in other.read_text().split()], predictions) > 0.85


def test_a_ready_study_is_checked_by_name_and_the_schema_is_printed():
    assert "fatigue (continuous)" in careveil("study", "check", "quality-of-life")
    assert json.loads(careveil("study", "schema")) == json_schema()


def test_score_prints_a_column_for_each_scale_and_its_help_names_every_instrument(tmp_path):
    (tmp_path / "t.csv").write_text(f"id,{','.join(f'q{n}' for n in range(1, 31))}\nx,{'1,' * 28}7,\n")
    [row] = pl.read_csv(io.StringIO(careveil("score", "qlq-c30", tmp_path / "t.csv", "--keep", "id"))).to_dicts()
    assert (row["id"], row["PF"], row["FA"], row["QL"]) == ("x", 100, 0, 100)
    assert all(name in "".join(careveil("score", "--help").split()) for name in instruments())
