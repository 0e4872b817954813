"""Replaces itself with voxconv's TorchSparse 1.4. Found only where this folder is on sys.path."""

from voxconv.torchsparse import install_as_torchsparse

install_as_torchsparse("1.4")
