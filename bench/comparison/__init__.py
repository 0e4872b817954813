"""Times voxconv and other sparse convolution engines side by side. See compare.py and summarize.py."""
