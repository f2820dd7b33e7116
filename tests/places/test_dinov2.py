import numpy as np
import pytest
from places.routes import walk, write_images

from oilbird.errors import InputError
from oilbird.models import dinov2
from oilbird.places.vectors import unit
from oilbird.workflows.places import recognise_places


def test_a_missing_extra_names_the_descriptor_that_needs_none(tmp_path, monkeypatch):
    monkeypatch.setattr(dinov2, "find_spec", lambda package: None)
    with pytest.raises(InputError, match=r"oilbird\[learn\].*--descriptor vlad"):
        recognise_places(write_images(tmp_path / "day", walk([0])), output=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_folder_without_a_model_is_refused(tmp_path):
    pytest.importorskip("torch")
    with pytest.raises(InputError, match=r"must hold a config\.json"):
        dinov2.Dinov2(tmp_path)


def test_the_features_are_those_of_transformers(monkeypatch):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    (image,) = walk([3], size=(210, 280))
    model = transformers.Dinov2Model.from_pretrained(dinov2.DEFAULT_MODEL)
    pixels = (image[..., ::-1] / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    values = []
    for name, module in model.encoder.layer[9].named_modules():
        if name.endswith(("value", "v_proj")):
            module.register_forward_hook(lambda _, __, output: values.append(output[0, 1:].numpy()))
    with torch.inference_mode():
        model(torch.from_numpy(pixels).permute(2, 0, 1)[None].float())
    expected = values[0].reshape(15, 20, -1)

    assert np.vecdot(unit(dinov2.Dinov2()(image)), unit(expected)).mean() > 0.995
    monkeypatch.setattr(dinov2, "_has_bfloat16", lambda: False)
    assert dinov2.Dinov2()(image) == pytest.approx(expected, abs=2e-3)


def test_it_is_the_default_for_cameras(tmp_path):
    pytest.importorskip("torch")
    day = write_images(tmp_path / "day", walk(range(0, 40, 4)))
    night = write_images(tmp_path / "night", walk([28, 8], night=True))
    result = recognise_places(day, night, tmp_path / "out")
    assert result.summary["descriptor"].startswith("dinov2")
    assert result.matches.tolist() == [7, 2]
