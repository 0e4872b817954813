"""For front ends whose tensors hold plain coordinates, which may repeat and which the user may edit."""
