"""`python -m voxconv.survey` runs a survey on many GPUs or machines, with Dask. See docs/surveys.md."""
