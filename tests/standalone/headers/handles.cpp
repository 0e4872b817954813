// voxconv.hpp, as its user would have it. python/tests/test_headers.py builds it, and passes "cpu" or "cuda".
#include <cstdio>
#include <cstdlib>
#include <voxconv/voxconv.hpp>

using voxconv::check;

#define EXPECT(...) expect((__VA_ARGS__), #__VA_ARGS__, __LINE__)

static void expect(bool holds, const char *what, int line) {
    if (holds) return;
    std::fprintf(stderr, "handles.cpp:%d: %s\n", line, what);
    std::exit(1);
}

template <class Call> static bool throws(vxc_status status, const char *words, Call call) {
    try {
        call();
    } catch (const voxconv::error &error) {
        return error.status() == status && std::string(error.what()).find(words) != std::string::npos;
    }
    return false;
}

static size_t live_bytes(const vxc_allocator &counting) {
    vxc_allocator_usage usage = VXC_ALLOCATOR_USAGE_INIT;
    check(vxc_allocator_get_usage(&counting, &usage));
    return usage.live_bytes;
}

static voxconv::coords line_of(const voxconv::context &ctx, const std::vector<int32_t> &rows) {
    voxconv::manager manager;
    voxconv::coords set;
    check(vxc_manager_create(ctx, 1, manager.out()));
    check(vxc_coords_create(manager, voxconv::tensor(ctx, rows, 2), nullptr, set.out()));
    check(vxc_context_synchronize(ctx));
    return set;
}

static void a_layer_in_fp16(const voxconv::context &ctx) {
    const size_t three = 3;
    const vxc_kernel_shape shape = VXC_KERNEL_SHAPE_INIT(three, three / 3);
    const voxconv::coords set = line_of(ctx, {0, 0, 0, 1, 0, 5});
    voxconv::kmap map;
    check(vxc_kmap_create(set, set, &shape, map.out()));
    const voxconv::tensor in(ctx, std::vector<float>{1, 2, 4}, 1),
        weights(ctx, std::vector<double>{100, 10, 1}, 1), out(ctx, 3, 1, VXC_F16);
    check(vxc_conv_forward(ctx, map, in.to(VXC_F16), weights.to(VXC_F16), nullptr, nullptr, out));
    EXPECT(out.download<float>() == std::vector<float>{12, 120, 40});
}

static void a_call_may_replace_its_own_input(const voxconv::context &ctx) {
    voxconv::coords set = line_of(ctx, {0, 0, 0, 1, 0, 5});
    const int32_t stride[] = {2};
    int64_t count = 0;
    EXPECT(vxc_coords_stride(set, nullptr, 0, set.out()) == VXC_ERR_INVALID);
    check(vxc_coords_stride(set, stride, 0, set.out()));
    check(vxc_coords_count(set, &count));
    EXPECT(count == 2);
    const voxconv::coords adopted(set.release());
    EXPECT(!set && adopted);
}

static void failures_throw(const voxconv::context &ctx) {
    EXPECT(throws(VXC_ERR_DUPLICATE, "row", [&] { line_of(ctx, {0, 7, 0, 7}); }));
    EXPECT(throws(VXC_ERR_INVALID, "3 values are no whole rows of 2", [&] { line_of(ctx, {0, 7, 0}); }));
    EXPECT(
        throws(VXC_ERR_INVALID, "rows of 0", [&] { return voxconv::tensor(ctx, std::vector<float>(), 0); }));
    EXPECT(throws(VXC_ERR_NO_MEMORY, "vxc_tensor_alloc",
                  [&] { return voxconv::tensor(ctx, 1 << 30, 64, VXC_F32); }));
    EXPECT(throws(VXC_ERR_INVALID, "vxc_tensor_copy",
                  [&] { voxconv::tensor(ctx, 1, 1, VXC_F32).download<int32_t>(); }));
    EXPECT(throws(VXC_ERR_INVALID, "never made", [] { voxconv::tensor().download<float>(); }));
    voxconv::model model;
    EXPECT(throws(VXC_ERR_IO, "no such model", [&] { check(vxc_model_load("no such model", model.out())); }));
    EXPECT(!model);
}

static void tensors_free_their_rows(const voxconv::context &ctx, const vxc_allocator &counting) {
    const size_t before = live_bytes(counting);
    voxconv::tensor first(ctx, 1000, 8, VXC_F32);
    const vxc_tensor *place = first;
    voxconv::tensor second = std::move(first);
    EXPECT(second.get() == place && live_bytes(counting) >= before + 32000);
    second = voxconv::tensor(ctx, std::vector<float>(), 8);
    EXPECT(live_bytes(counting) == before && second->rows == 0 && second.download<double>().empty());
}

static void initialisers_take_sizes_and_views_const_data() {
    const std::vector<float> values(6);
    const size_t size = values.size();
    const vxc_plan_options plan = VXC_PLAN_OPTIONS_INIT(size);
    const vxc_voxel_grid grid = VXC_VOXEL_GRID_INIT(size);
    const vxc_march march = VXC_MARCH_INIT(size);
    const vxc_nms_options nms = VXC_NMS_OPTIONS_INIT(VXC_BOX_CENTER, size);
    EXPECT(plan.max_points == 6 && grid.size[6] == 6 && march.step == 6 && nms.threshold == 6);
    EXPECT(vxc_tensor_view(values.data(), 3, 2, VXC_F32).data == values.data());
}

int main(int, char **argv) try {
    vxc_allocator inner = VXC_ALLOCATOR_INIT, counting = VXC_ALLOCATOR_INIT;
    check(std::string(argv[1]) == "cpu" ? vxc_allocator_host(&inner) : vxc_allocator_pool(0, &inner));
    check(vxc_allocator_counting(&inner, 1 << 30, &counting));
    vxc_context_options options = VXC_CONTEXT_OPTIONS_INIT;
    options.allocator = &counting;
    {
        voxconv::tensor outliving;
        {
            const voxconv::context ctx(&options);
            a_layer_in_fp16(ctx);
            a_call_may_replace_its_own_input(ctx);
            failures_throw(ctx);
            tensors_free_their_rows(ctx, counting);
            outliving = voxconv::tensor(ctx, std::vector<uint8_t>{7}, 1);
        }
        EXPECT(outliving.download<uint8_t>() == std::vector<uint8_t>{7});
    }
    EXPECT(live_bytes(counting) == 0);
    initialisers_take_sizes_and_views_const_data();
    vxc_allocator_release(&counting);
    vxc_allocator_release(&inner);
} catch (const std::exception &error) {
    std::fprintf(stderr, "handles.cpp: %s\n", error.what());
    return 1;
}
