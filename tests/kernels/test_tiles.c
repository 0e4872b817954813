/* Sizes on both sides of each edge of the fused kernels. A tile has 128 rows, of which a warp owns 16, 32 or
 * 64, and 32 to 256 output channels. Input channels go in pieces of 16 bytes, 128 bytes at a step. */
#include "support/layers.h"

TEST(row_edges, ON_BOTH | EACH_VARIANT) {
    static const int64_t edges[] = {2, 8, 16, 32, 64, 128, 192, 256, 1024};
    static const int64_t widths[] = {32, 64, 136};
    for (int i = 0; i < 3 * COUNT(edges); i++) {
        twin_map map = make_cube_map(random_set(3, edges[i / 3] + i % 3 - 1, 1, STRIDE(1)));
        check_layer(map, (layer_spec){.cin = 16, .cout = widths[(i + i / 3) % 3], .parts = WITH_BIAS});
    }
}

static twin_map two_row_tiles(void) { return make_cube_map(random_set(2, 140, 1, STRIDE(1))); }

TEST(column_edges, ON_BOTH | EACH_VARIANT) {
    static const int64_t edges[] = {2, 8, 16, 32, 64, 96, 128, 192, 256, 384, 512};
    twin_map map = two_row_tiles();
    for (int i = 0; i < 3 * COUNT(edges); i++)
        check_layer(map,
                    (layer_spec){.cin = 8, .cout = edges[i / 3] + i % 3 - 1, .parts = i % 2 ? WITH_ALL : 0});
}

TEST(input_channel_edges, ON_BOTH | EACH_VARIANT) {
    static const int64_t edges_in_bytes[] = {16, 32, 48, 64, 96, 128, 144, 192, 256, 384, 640};
    twin_map map = two_row_tiles();
    for (int i = 0; i < 3 * COUNT(edges_in_bytes); i++) {
        int64_t edge = edges_in_bytes[i / 3] / (int64_t)vxc_dtype_size(fx.variant.dtype);
        check_layer(map, (layer_spec){.cin = edge + i % 3 - 1, .cout = 24});
    }
}

/* Wide tiles are chosen only when the rows alone fill the GPU. */
TEST(wide_tiles, ON_BOTH | EACH_VARIANT) {
    static const layer_spec specs[] = {{.cin = 16, .cout = 32}, {.cin = 72, .cout = 64, .parts = WITH_ALL},
                                       {.cin = 19, .cout = 96}, {.cin = 40, .cout = 128, .parts = WITH_BIAS},
                                       {.cin = 8, .cout = 189}, {.cin = 72, .cout = 256, .parts = WITH_SCALE},
                                       {.cin = 16, .cout = 500}};
    bool fused = fx.gpu && fx.variant.path != VXC_PATH_EXPLICIT;
    twin_map map = make_cube_map(random_set(3, 20011, 1, STRIDE(1)));
    for (int i = 0; i < (fused ? COUNT(specs) : 3); i++) {
        layer_spec spec = specs[i];
        spec.sample = 61;
        check_layer(map, spec);
    }
}
