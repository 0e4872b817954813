"""Users' indices and coordinates, in the type that the library takes."""

import torch

INT32 = torch.iinfo(torch.int32)


def as_int32(coordinates: torch.Tensor, name: str = "coordinates") -> torch.Tensor:
    """Rounds down, and refuses what int32 cannot hold."""
    if coordinates.dtype == torch.int32:
        return coordinates
    whole = coordinates.detach().floor() if coordinates.is_floating_point() else coordinates
    if whole.numel():
        lowest, highest = (bound.item() for bound in whole.aminmax())
        if not INT32.min <= lowest <= highest <= INT32.max:
            raise ValueError(f"{name} must be finite and fit in int32, but span {lowest} to {highest}")
    return whole.int()
