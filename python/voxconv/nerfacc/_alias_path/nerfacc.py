"""Replaces itself with voxconv.nerfacc. Found only where this folder is on sys.path."""

from voxconv.nerfacc import install_as_nerfacc

install_as_nerfacc()
