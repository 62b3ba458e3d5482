"""What holds for every reader. The cases are in simulations/cases_*.py."""

import hashlib
from importlib import import_module
from pathlib import Path

import pytest

import simulations
from bidsfibe.errors import DataError
from bidsfibe.extract.tables import existing_tables, read_participant_tables
from bidsfibe.files import read_json
from tests.extract.helpers import output_of, run, written

CASES = {
    name: build
    for path in sorted(Path(simulations.__file__).parent.glob("cases_*.py"))
    for name, build in import_module(f"simulations.{path.stem}").CASES.items()
}
UNITS = {"thickness": "mm", "area": "mm²", "volume": "mm³", "md": "mm²/s", "rd": "mm²/s"}


@pytest.fixture(params=CASES)
def build(request):
    return CASES[request.param]


def test_known_values_in_a_table_with_its_sources(build, tmp_path):
    settings, expected, source = build(tmp_path, "01")
    assert run(tmp_path, **settings) == []

    output = output_of(tmp_path)
    records = {name: r for scan in written(output, "01").values() for name, r in scan.items()}
    found = {name: records[name].value for name in expected}
    assert found == pytest.approx(expected, rel=1e-3, nan_ok=True)
    for name, record in records.items():
        assert name == record.name
        assert record.hemisphere in ("L", "R", "n/a")
        assert record.measure == record.measure.lower()
        assert record.unit == UNITS.get(record.measure, record.unit)
        assert not (record.coverage < 0 or record.coverage > 1)

    wide = read_participant_tables(output).values.iloc[0]
    assert wide[list(expected)].to_dict() == pytest.approx(found, nan_ok=True)
    sidecars = [read_json(t.with_suffix(".json")) for t in existing_tables(output, "01").values()]
    checksums = {one["Path"]: one["SHA256"] for sidecar in sidecars for one in sidecar["Inputs"]}
    assert checksums[str(source)] == hashlib.sha256(source.read_bytes()).hexdigest()
    assert source.name in (output / "sub-01.html").read_text("utf-8")


def test_a_truncated_file_costs_that_participant_only(build, tmp_path, caplog):
    _, _, source = build(tmp_path, "01")
    settings, _, _ = build(tmp_path, "02")
    content = source.read_bytes()
    source.write_bytes(content[: len(content) * 2 // 3].rstrip())

    assert run(tmp_path, **settings) == ["01"]
    assert source.name in caplog.text
    assert not existing_tables(output_of(tmp_path), "01")
    assert existing_tables(output_of(tmp_path), "02")
    assert "Extraction failed" in (output_of(tmp_path) / "sub-01.html").read_text("utf-8")


def test_an_empty_file_is_named(build, tmp_path, caplog):
    _, _, source = build(tmp_path, "01")
    settings, _, _ = build(tmp_path, "02")
    source.write_bytes(b"")

    if "sub-01" in str(source) or source.name == "all_FA_skeletonised.nii.gz":
        assert run(tmp_path, **settings) == ["01"]
        assert source.name in caplog.text
    else:  # an empty table of a whole study cannot say whose it was
        with pytest.raises(DataError, match=source.name):
            run(tmp_path, **settings)
    assert not existing_tables(output_of(tmp_path), "01")
    assert existing_tables(output_of(tmp_path), "02")


@pytest.mark.parametrize(
    "name", ["freesurfer", "cat12", "subregions", "clinica", "tractseg", "enigma_skeleton"]
)
def test_a_pointer_in_place_of_a_file_is_called_unfetched(name, tmp_path, caplog):
    _, _, source = CASES[name](tmp_path, "01")
    settings, _, _ = CASES[name](tmp_path, "02")
    source.write_text("version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n")

    assert run(tmp_path, **settings) == ["01"]
    assert f"{source.name} is a link or pointer" in caplog.text
