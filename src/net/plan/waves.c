/* When a frame on a GPU makes its sets and maps.
 *
 * Making one is a chain of small kernels, which leaves most of the GPU idle. It cannot run beside a layer,
 * whose blocks take every SM whole. But it can run beside other maps, and it needs no features. So they are
 * made early, in waves: all of a wave at once, when the first of it is needed. Only a pruned set does need
 * features, so what derives from it waits for a wave after its step. */
#include "net/plan/program.h"

/* About the bytes that making the resource takes, with its scratch. */
static double cost_of(const vxc_program *program, int32_t index) {
    enum { SET_ROW = 64, MAP_ENTRY = 8, ROWMAP_ITEM = 4 };
    const vxc_resource *resource = &program->resources[index];
    if (resource->is_fixed) return 0;
    if (resource->stage != VXC_NONE) return (double)vxc_capacity_of(program, index) * SET_ROW;
    if (resource->kind != VXC_MAP_FORWARD && resource->kind != VXC_MAP_TRANSPOSED)
        return (double)vxc_capacity_of(program, resource->from) * ROWMAP_ITEM;
    return (double)vxc_capacity_of(program, resource->to) *
           (double)vxc_shape_volume(&resource->shape, program->dims) * MAP_ENTRY;
}

/* A frame needs room for its largest map, and for two of its largest buffers, in any case. */
static double find_budget(const vxc_program *program, vxc_dtype dtype) {
    double budget = 0;
    for (int32_t r = 0; r < program->resource_count; r++) {
        const vxc_resource *resource = &program->resources[r];
        double bytes = resource->kind == VXC_BUFFER
                           ? 2 * (double)vxc_capacity_of(program, resource->from) *
                                 (double)resource->channels * (double)vxc_dtype_size(dtype)
                           : cost_of(program, r);
        if (bytes > budget) budget = bytes;
    }
    return budget;
}

/* Each set waits for the one before, and its maps wait for it. So sets go first, as far as they are small. */
static void start_sets(vxc_program *program, double budget) {
    for (int32_t r = 0; r < program->resource_count; r++) {
        vxc_resource *resource = &program->resources[r];
        if (resource->stage == VXC_NONE || resource->first_use == VXC_NONE || resource->ready) continue;
        budget -= cost_of(program, r);
        if (budget >= 0) resource->wave = 0;
    }
}

/* A resource comes after its sources in the list. */
static void find_ready(vxc_program *program) {
    for (int32_t r = 0; r < program->resource_count; r++) {
        vxc_resource *resource = &program->resources[r];
        const int32_t sources[] = {resource->from, resource->to};
        resource->wave = VXC_NONE;
        resource->ready = vxc_needs_features(resource) ? resource->first_use + 1 : 0;
        for (int s = 0; s < 2; s++)
            if (sources[s] >= 0 && program->resources[sources[s]].ready > resource->ready)
                resource->ready = program->resources[sources[s]].ready;
    }
}

void vxc_plan_waves(vxc_program *program, vxc_dtype dtype) {
    double budget = find_budget(program, dtype), spent = 0;
    int32_t wave = 0;
    find_ready(program);
    start_sets(program, budget / 2);
    for (int32_t step = 0; step < program->step_count; step++) {
        for (int32_t r = 0; r < program->resource_count; r++) {
            vxc_resource *resource = &program->resources[r];
            if (resource->kind == VXC_BUFFER || resource->first_use != step || resource->wave == 0) continue;
            if (r == VXC_POINT_MAP || resource->is_fixed || resource->ready > step) continue;
            double cost = cost_of(program, r);
            if (spent + cost > budget || resource->ready > wave) wave = step, spent = 0;
            spent += cost;
            resource->wave = wave;
        }
    }
}
