/* Forward results recorded from MinkowskiEngine. */
#include "support/layers.h"
#include "support/recorded.h"

static void check_case(const char *op, int item, bool transposed) {
    vxc_safetensors *file = open_recorded(op, item);
    twin_map map = recorded_map(file, transposed);
    matrix expected = recorded_output(file, map.out, "out_feats");
    assert_map(map);

    vxc_epilogue epilogue = VXC_EPILOGUE_INIT;
    if (vxc_safetensors_find(file, "bias")) epilogue.bias = input(recorded_matrix(file, "bias"), VXC_F32);
    matrix in = recorded_matrix(file, "in_feats"), weights = recorded_matrix(file, "weight");
    assert_near_largest("automatic path", convolve(map, in, weights, &epilogue), expected, 1e-5);
    fx.variant.path = VXC_PATH_EXPLICIT;
    assert_near_largest("explicit path", convolve(map, in, weights, &epilogue), expected, 1e-5);
}

TEST_EACH(conv, ON_BOTH, recorded_count("conv"), recorded_name("conv", item)) {
    check_case("conv", item, false);
}

TEST_EACH(conv_transpose, ON_BOTH, recorded_count("conv_transpose"), recorded_name("conv_transpose", item)) {
    check_case("conv_transpose", item, true);
}
