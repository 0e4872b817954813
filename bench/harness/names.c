#include "bench/harness/names.h"

const number_format formats[FORMAT_COUNT] = {
    {.name = "f16",
     .dtype = VXC_F16,
     .precision = 11,
     .tolerance = 1e-3,
     .rate = 1,
     .network_tolerance = 2e-2},
    {.name = "bf16",
     .dtype = VXC_BF16,
     .precision = 8,
     .tolerance = 8e-3,
     .rate = 1,
     .network_tolerance = 0.16},
    {.name = "tf32",
     .dtype = VXC_F32,
     .tf32 = true,
     .precision = 11,
     .tolerance = 1e-3,
     .rate = 0.5,
     .network_tolerance = 2e-2},
    {.name = "f32",
     .dtype = VXC_F32,
     .precision = 24,
     .tolerance = 1e-5,
     .rate = 1.0 / 15,
     .network_tolerance = 1e-4},
    {.name = "f64",
     .dtype = VXC_F64,
     .precision = 53,
     .tolerance = 1e-12,
     .rate = 1.0 / 15,
     .network_tolerance = 1e-4},
};

const named_path paths[PATH_COUNT] = {
    {"wgmma", VXC_PATH_FUSED_WGMMA}, {"mma", VXC_PATH_FUSED_MMA}, {"fma", VXC_PATH_FUSED_FMA},
    {"explicit", VXC_PATH_EXPLICIT}, {"auto", VXC_PATH_AUTO},
};

const char *path_name(vxc_conv_path path) {
    for (int i = 0; i < PATH_COUNT; i++)
        if (paths[i].path == path) return paths[i].name;
    return "unknown";
}
