"""Record test vectors from MinkowskiEngine (ME) on the CPU.

    OMP_NUM_THREADS=1 python record.py OUT_DIR --me-source DIR [--cases FILE.json]

Needs Python 3.10 or later, numpy, torch and an importable MinkowskiEngine. --me-source is ME's source
tree: the networks are imported from its examples/ package. Without --cases the
reference set below is written. A cases file holds {"seed": int, "cases": {name:
parameters}}, so that another set's seed and parameters stay out of this script.
The file layout is in ../README.md. One thread gives a fixed order of summation.
"""

import argparse
import json
import os
import struct

import networks
import operators
from case import Case
from catalogue import reference_cases


def write_safetensors(path, tensors, meta):
    header, blobs, at = {"__metadata__": meta}, [], 0
    # Widest type first, so that every tensor is naturally aligned.
    for name, a in sorted(tensors.items(), key=lambda kv: (-kv[1].itemsize, kv[0])):
        code = {"float32": "F32", "int32": "I32", "int64": "I64", "uint8": "U8"}[a.dtype.name]
        blobs.append(a.astype(a.dtype.newbyteorder("<")).tobytes())
        header[name] = {"dtype": code, "shape": list(a.shape), "data_offsets": [at, at + a.nbytes]}
        at += a.nbytes
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    with open(path, "wb") as f:
        f.write(struct.pack("<Q", len(text)) + text + b"".join(blobs))


def main():
    ap = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    ap.add_argument("out_dir")
    ap.add_argument("--me-source", required=True)
    ap.add_argument("--cases")
    args = ap.parse_args()
    networks.EXAMPLES.update(networks.load_examples(args.me_source))
    os.makedirs(args.out_dir, exist_ok=True)
    if args.cases:
        with open(args.cases) as f:
            spec = json.load(f)
    else:
        spec = reference_cases()
        networks.write_key_list(args.out_dir)
    for name, params in spec["cases"].items():
        print(name, flush=True)
        c = Case(name, params, spec["seed"])
        getattr(networks if params["op"] == "network" else operators, "op_" + params["op"])(c)
        write_safetensors(os.path.join(args.out_dir, name + ".safetensors"), c.tensors, c.meta)


if __name__ == "__main__":
    main()
