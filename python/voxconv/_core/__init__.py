"""What every front end is built on: sets, maps, operators and models. It knows no front end."""

# First, so that the extension finds the libgomp that PyTorch brings, and needs none from the system.
import torch  # noqa: F401
