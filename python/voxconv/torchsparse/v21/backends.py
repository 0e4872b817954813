"""Switches that clients of TorchSparse set. They choose among its kernels, and so have no effect here."""

allow_fp16 = True
allow_tf32 = False
benchmark = False
hash_rsv_ratio = 2
