"""The examples that learn a picture and a radiance field."""

import re
import sys
from pathlib import Path

import numpy as np
from PIL import Image
from programs import program, run
from safetensors import safe_open

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_a_picture_is_learned(tmp_path):
    y, x = np.mgrid[:24, :40]
    picture = np.stack((6 * x, 10 * y, 255 * (x // 8 % 2)), 2).astype("u1")
    Image.fromarray(picture).save(tmp_path / "picture.png")
    run(program("examples/learn_image"), tmp_path / "picture.png", tmp_path / "out", 40)
    first, last = (np.asarray(Image.open(tmp_path / f"out/step_{step}.png"), float) for step in (1, 40))
    assert np.abs(last - picture).mean() < 20 < 60 < np.abs(first - picture).mean()
    assert '"steps":40' in safe_open(tmp_path / "out/field.safetensors", "np").metadata()["voxconv_field"]


def test_a_radiance_field_is_learned(device, tmp_path):
    run(program("examples/simulate_views"), tmp_path)
    for path in tmp_path.rglob("*.png"):  # Small views need few samples on a ray.
        Image.open(path).resize((24, 24), Image.Resampling.BOX).save(path)
    small = "--scene", tmp_path, "--steps", 150, "--rays", 256, "--device", device
    printed = run(sys.executable, EXAMPLES / "train_radiance_field.py", tmp_path / "view.png", *small)
    first, *_, unseen = map(float, re.findall(r"([\d.]+) dB", printed))
    assert unseen > first + 6
    assert np.asarray(Image.open(tmp_path / "view.png")).std() > 20
