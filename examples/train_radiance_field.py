"""Trains a radiance field on posed images, and renders a view that it has not seen. It needs Pillow.

    python examples/train_radiance_field.py view.png
    python examples/train_radiance_field.py view.png --scene nerf_synthetic/lego --steps 20000

A scene is a folder in the format of NeRF's synthetic ones, and lies within -1.5 to 1.5 on each axis. The
default is a simulated street.
"""

import argparse
import json
import math
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from voxconv import nerfacc
from voxconv import tinycudann as tcnn

REACH = 1.5


class Views:
    def __init__(self, folder: Path, split: str, device: torch.device, most: int | None = None) -> None:
        listing = json.loads((folder / f"transforms_{split}.json").read_bytes())
        frames = listing["frames"][:most]
        files = (folder / f"{frame['file_path'].removesuffix('.png')}.png" for frame in frames)
        images = np.stack([np.asarray(Image.open(file).convert("RGBA")) for file in files])
        self.rgba = torch.from_numpy(images).to(device)
        self.poses = torch.tensor([frame["transform_matrix"] for frame in frames], device=device)
        _, self.height, self.width, _ = self.rgba.shape
        self.focal = self.width / (2 * math.tan(listing["camera_angle_x"] / 2))

    def rays(self, pixels: Tensor, background: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Origins, directions and colours. Pixels are numbered through all the views."""
        poses = self.poses[pixels // (self.height * self.width), :3]
        x = pixels % self.width + 0.5 - self.width / 2
        y = self.height / 2 - pixels // self.width % self.height - 0.5
        directions = poses[..., 0] * x[:, None] + poses[..., 1] * y[:, None] - poses[..., 2] * self.focal
        rgba = self.rgba.view(-1, 4)[pixels] / 255
        colors = background.lerp(rgba[:, :3], rgba[:, 3:])
        return poses[..., 3], torch.nn.functional.normalize(directions), colors


class RadianceField(torch.nn.Module):
    """Instant-NGP, with as much detail as images of this width can show."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.step = 4 * REACH / width
        grid = {
            "otype": "HashGrid",
            "n_levels": 12,
            "log2_hashmap_size": 19 if width > 400 else 15,
            "per_level_scale": (2 * width / 16) ** (1 / 11),
        }
        harmonics = {"otype": "SphericalHarmonics", "n_dims_to_encode": 3}
        viewed = {"otype": "Composite", "nested": [harmonics, {"otype": "Identity"}]}
        self.shape = tcnn.NetworkWithInputEncoding(3, 16, grid, {"n_neurons": 64, "n_hidden_layers": 1})
        self.color = tcnn.NetworkWithInputEncoding(19, 3, viewed, {"n_neurons": 64, "n_hidden_layers": 2})
        self.occupancy = nerfacc.OccGridEstimator([-REACH] * 3 + [REACH] * 3, 128 if width > 400 else 48)

    def density(self, points: Tensor) -> tuple[Tensor, Tensor]:
        features = self.shape(points / (2 * REACH) + 0.5).float()
        return (features[:, 0] - 1).clamp(max=15).exp(), features

    def forward(self, origins: Tensor, directions: Tensor, background: Tensor) -> Tensor:
        def density(starts: Tensor, ends: Tensor, rays: Tensor) -> tuple[Tensor, Tensor]:
            return self.density(origins[rays] + directions[rays] * (starts + ends)[:, None] / 2)

        def radiance(starts: Tensor, ends: Tensor, rays: Tensor) -> tuple[Tensor, Tensor]:
            sigmas, features = density(starts, ends, rays)
            return self.color(torch.cat((directions[rays] / 2 + 0.5, features), 1)).float().sigmoid(), sigmas

        rays, starts, ends = self.occupancy.sampling(
            origins,
            directions,
            lambda *sample: density(*sample)[0],
            render_step_size=self.step,
            stratified=self.training,
        )
        return nerfacc.rendering(starts, ends, rays, len(origins), radiance, render_bkgd=background)[0]


def train(views: Views, steps: int, rays: int) -> RadianceField:
    device = views.rgba.device
    field = RadianceField(views.width).to(device)
    optimizer = torch.optim.Adam(field.parameters(), 1e-2, eps=1e-15)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
    for step in range(steps):
        field.occupancy.update_every_n_steps(step, lambda points: field.density(points)[0] * field.step)
        background = torch.rand(3, device=device)  # so that no fog can stand in for empty space
        pixels = torch.randint(views.rgba.numel() // 4, (rays,), device=device)
        origins, directions, colors = views.rays(pixels, background)
        errors = field(origins, directions, background) - colors
        loss = errors.square().sum()  # The gradient of a mean would underflow fp16.
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
        if step % max(steps // 10, 1) == 0:
            print(f"step {step}: {-10 * math.log10(loss.item() / (3 * rays)):.1f} dB", flush=True)
    return field.eval()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("output", type=Path, help="the picture to write")
    parser.add_argument(
        "--scene", type=Path, help="a folder with transforms_train.json and transforms_test.json"
    )
    parser.add_argument(
        "--simulator",
        type=Path,
        default=Path(__file__).resolve().parents[1] / "build/examples/simulate_views",
    )
    parser.add_argument("--device", type=torch.device, default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--rays", type=int, help="in each step; by default 8192 on a GPU and 1024 on the CPU")
    options = parser.parse_args()
    if not options.output.parent.is_dir():
        parser.error(f"the folder {options.output.parent} does not exist")
    if not options.scene and not options.simulator.is_file():
        parser.error(f"{options.simulator} does not exist; run `make`, or give --simulator or --scene")
    with tempfile.TemporaryDirectory() as street:
        if not options.scene:
            subprocess.run([options.simulator.resolve(), street], check=True)
        folder = options.scene or Path(street)
        views, unseen = Views(folder, "train", options.device), Views(folder, "test", options.device, 1)

    torch.manual_seed(0)
    rays = options.rays or (8192 if options.device.type == "cuda" else 1024)
    field, white = train(views, options.steps, rays), torch.ones(3, device=options.device)
    origins, directions, truth = unseen.rays(
        torch.arange(unseen.rgba.numel() // 4, device=options.device), white
    )
    with torch.no_grad():
        view = torch.cat(
            [field(*some, white) for some in zip(origins.split(rays), directions.split(rays), strict=True)]
        )
    picture = (view.clamp(0, 1) * 255).round().byte().view(unseen.height, -1, 3)
    Image.fromarray(picture.cpu().numpy()).save(options.output)
    psnr = -10 * (view - truth).square().mean().log10()
    print(f"{options.output}: {psnr:.1f} dB on a view that it has not seen")


if __name__ == "__main__":
    main()
