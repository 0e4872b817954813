"""The release of nerfacc whose API this is."""

__version__ = "0.5.3"
