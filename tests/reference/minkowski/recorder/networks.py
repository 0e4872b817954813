"""Runs ME's example networks on a case."""

import json
import os
import sys
import tempfile
import types

import MinkowskiEngine as ME
import torch
from case import lex_order


def load_examples(me_source):
    """Import ME's example networks without their viewer or their sample download."""
    sys.path.append(os.path.abspath(me_source))
    sys.modules.setdefault("open3d", types.ModuleType("open3d"))
    here = os.getcwd()
    with tempfile.TemporaryDirectory() as tmp:
        os.chdir(tmp)
        try:
            open("1.ply", "w").close()  # examples.resnet downloads this file if it is missing
            import examples.minkunet
            import examples.resnet
        finally:
            os.chdir(here)
    return {"minkunet": examples.minkunet, "resnet": examples.resnet}


EXAMPLES = {}


def op_network(c):
    family, arch = c.p["family"], c.p["arch"]
    base = getattr(EXAMPLES[family], arch)
    narrow = type(arch, (base,), {"PLANES": tuple(c.p["planes"]), "INIT_DIM": c.p["init_dim"]})
    net = narrow(c.cin, c.p["cout"], D=c.D).double()
    assert list(net.state_dict()) == list(base(c.cin, c.p["cout"], D=c.D).state_dict())
    c.note(
        family=family,
        arch=arch,
        planes=c.p["planes"],
        init_dim=c.p["init_dim"],
        layers=base.LAYERS,
        block=base.BLOCK.__name__,
        in_channels=c.cin,
        out_channels=c.p["cout"],
    )
    with torch.no_grad():
        for name, w in net.named_parameters():
            if name.endswith("kernel"):
                w.copy_(c.normal(*w.shape, scale=(2.0 * w.shape[-1] / w.numel()) ** 0.5))
            elif name.endswith("linear.weight"):
                w.copy_(c.normal(*w.shape, scale=w.shape[1] ** -0.5))
            else:
                w.copy_(c.normal(*w.shape, scale=0.2, shift=float(name.endswith("weight"))))
        # Running statistics: those of another cloud, then disturbed.
        net.eval()
        norms = [m for m in net.modules() if isinstance(m, torch.nn.BatchNorm1d)]
        for m in norms:
            m.train().momentum = 1.0
        other = c.cloud()
        net(ME.SparseTensor(c.normal(len(other), c.cin), other))
        for m in norms:
            m.running_mean.copy_(
                (m.running_mean + c.normal(m.num_features, scale=0.1) * m.running_var.sqrt()).float()
            )
            m.running_var.copy_((m.running_var * c.normal(m.num_features, scale=0.2).exp() + 0.01).float())
        net.eval()
        for name, t in net.state_dict().items():
            c.put("state_dict." + name, t)

        def tap(name):
            def hook(module, args, y):
                order = lex_order(y.C)
                c.put(f"tap.{name}.coords", y.C[order])
                c.put(f"tap.{name}.feats", y.F[order])

            return getattr(net, name).register_forward_hook(hook)

        hooks = [tap(name) for name in c.p.get("taps", [])]
        x = c.sparse()
        y = net(x)
        c.finish(y, backward=False)
        for h in hooks:
            h.remove()
        y32 = net.float()(ME.SparseTensor(x.F.float(), x.C))
        gap = (y32.F[lex_order(y32.C)] - y.F[lex_order(y.C)]).abs().max()
        c.note(me_float32_max_abs_error=f"{gap:.1e}")


def write_key_list(out_dir):
    state = EXAMPLES["minkunet"].MinkUNet34C(3, 20, D=3).state_dict()
    head = {
        "model": "MinkUNet34C",
        "in_channels": 3,
        "out_channels": 20,
        "D": 3,
        "me_version": ME.__version__,
    }
    rows = [
        json.dumps({"key": k, "shape": list(t.shape), "dtype": str(t.dtype).split(".")[1]})
        for k, t in state.items()
    ]
    with open(os.path.join(out_dir, "minkunet34c_state_dict.json"), "w") as f:
        f.write(json.dumps(head)[:-1] + ', "state_dict": [\n' + ",\n".join(rows) + "\n]}\n")
