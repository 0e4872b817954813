"""Replaces itself with voxconv.tinycudann. Found only where this folder is on sys.path."""

from voxconv.tinycudann import install_as_tinycudann

install_as_tinycudann()
