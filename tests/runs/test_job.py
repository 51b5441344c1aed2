"""Reading and checking job files, and the JSON Schema that describes them."""

import json
import tomllib
from pathlib import Path

import jsonschema
import pytest

import tastemill
from tastemill.admin.schemas import contracts
from tastemill.runs.job import load_job

ROOT = Path(__file__).parents[2]
VALID_JOB = 'study = "fans"\n[inputs]\ncomments = "*.zst"\n'


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('study = "fan"', "Did you mean 'fans'"),
        ("study = fans", "Not valid TOML.*line 1"),
        ('study = "fans"', "missing required field `inputs`"),
        ('study = "fans"\ninputs = {}', "needs the input 'comments'"),
        (VALID_JOB.replace("comments", "coments"), "Did you mean 'comments'"),
        (VALID_JOB.replace('"*.zst"', '{ pth = "a" }'), "Did you mean 'path'"),
        (VALID_JOB + "[option]", "Did you mean 'options'"),
        (VALID_JOB + "[options]\nsed = 1", "Unknown key 'sed' in `options`. Did you mean 'seed'"),
        (VALID_JOB + "[options.incremental]\nepoch = 1", "Did you mean 'epochs'"),
        (VALID_JOB + "[options]\nfolds = 1", ">= 2 in `options.folds`"),
        (VALID_JOB + '[options]\nmodels = ["logistc"]', "Did you mean 'logistic'"),
        (VALID_JOB + '[options]\ngroups = { a = ["x"] }', "two or more"),
        (VALID_JOB + '[options]\ngroups = { a = ["x"], b = ["r/X"] }', "'x' is in both a and b"),
        (VALID_JOB + "[cluster]\nworker = 2", "Did you mean 'workers'"),
    ],
)
def test_a_wrong_job_is_refused_with_its_file_and_cause(text, cause, tmp_path):
    (tmp_path / "job.toml").write_text(text)
    with pytest.raises(tastemill.UsageError, match=f"job.toml: .*{cause}"):
        tastemill.run(tmp_path / "job.toml")


def test_paths_start_from_the_job_file_even_one_saved_by_notepad(tmp_path):
    folder = tmp_path / "jobs [new]"  # the brackets must not be taken for a glob
    folder.mkdir()
    (folder / "mine.toml").write_text(VALID_JOB, "utf-8-sig", newline="\r\n")
    (folder / "a.zst").write_text("?")

    job = load_job(folder / "mine.toml", {})

    assert (job.name, job.lake.url) == ("mine", f"{folder}/lake")
    assert tastemill.dry_run(folder / "mine.toml")[0].label == str(folder / "a.zst")


def test_settings_replace_values_by_dotted_key():
    settings = {"seed": 3, "options.logistic.C": 0.5, "inputs.comments.table": "mine"}

    job = load_job(tomllib.loads(VALID_JOB), settings)

    assert (job.options.seed, job.options.logistic.C) == (3, 0.5)
    assert (job.inputs["comments"].path, job.inputs["comments"].table) == ("*.zst", "mine")


def test_the_published_schemas_are_those_of_the_code():
    """If this fails, regenerate them with `make schemas`."""
    assert {path.name: path.read_text() for path in (ROOT / "schemas").iterdir()} == contracts()


@pytest.mark.parametrize("path", sorted((ROOT / "jobs").glob("*.toml")), ids=lambda path: path.name)
def test_a_bundled_job_is_valid_and_fits_the_schema(path):
    validator = jsonschema.Draft202012Validator(json.loads(contracts()["job.schema.json"]))
    job = tomllib.loads(path.read_text())
    assert load_job(path, {}).name == path.stem
    validator.validate(job)
    assert not validator.is_valid(job | {"options": {"sed": 1}})
