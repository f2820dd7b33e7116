import json

import pytest
from metrics.drives import as_gps, later, town

from oilbird.cli import main


@pytest.fixture
def run(tmp_path, capsys):
    def run(estimate, reference, *flags):
        paths = tmp_path / "estimate.txt", tmp_path / "reference.txt"
        estimate.save(paths[0])
        reference.save(paths[1])
        return main(["eval", *map(str, paths), *flags]), *capsys.readouterr()

    return run


@pytest.mark.parametrize("offset", ["auto", "-1.5"])
def test_json_holds_the_scores(run, offset):
    status, out, _ = run(later(town(stretch=2), 1.5), town(), "--json", "--scale", "--clock-offset", offset)
    scores = json.loads(out)
    assert (status, scores["clock_offset_s"], scores["coverage"]) == (0, -1.5, 1)
    assert [scores["fitted_scale"], scores["ate_m"]] == pytest.approx([0.5, 0], abs=1e-6)


def test_text_states_the_alignment_and_only_supported_scores(run):
    _, out, _ = run(town(), as_gps(town()))
    assert "rigid, in the plane" in out and "positions only" in out
    assert [line.split()[0] for line in out.splitlines()[:-1]] == ["Compared", "Alignment", "Fitted", "ATE"]


def test_a_failure_is_one_line_that_names_both_files(run):
    status, out, error = run(later(town(), 1000), town())
    assert (status, out, error.count("\n")) == (1, "", 1)
    assert "estimate.txt" in error and "reference.txt" in error


def test_a_recording_can_be_the_reference(data, capsys):
    assert main(["eval", str(data / "references/oxford_clip.tum"), str(data / "oxford_clip"), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["ate_m"] < 1e-3
