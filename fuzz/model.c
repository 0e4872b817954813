/* The model loader. A model that loads is saved, loads again as its equal, and is run. */
#include "net/model/model.h"

#include "model_plan.h"
#include "target.h"

static bool same_text(const char *a, const char *b) { return a && b ? strcmp(a, b) == 0 : a == b; }

static bool same_bits(const void *a, const void *b, size_t size) { return !size || memcmp(a, b, size) == 0; }

static void expect_same_names(const char *const *a, const char *const *b, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        EXPECT(same_text(a[i], b[i]));
        if (a[i]) expect_printable(a[i]);
    }
}

static void expect_same_input(const vxc_model_input *a, const vxc_model_input *b) {
    EXPECT(a->dims == b->dims && a->reduction == b->reduction &&
           same_bits(a->grid, b->grid, sizeof *a->grid));
    EXPECT(a->feature_count == b->feature_count && a->class_count == b->class_count);
    EXPECT(same_bits(a->feature_scales, b->feature_scales, (size_t)a->feature_count * sizeof(double)));
    expect_same_names(a->features, b->features, a->feature_count);
    expect_same_names(a->classes, b->classes, a->class_count);
    expect_same_names(a->axes, b->axes, a->dims);
    EXPECT(a->unit == b->unit &&
           same_bits(a->tensor_stride, b->tensor_stride, (size_t)a->dims * sizeof(int32_t)));
    EXPECT(!a->feature_ranges == !b->feature_ranges);
    if (a->feature_ranges && b->feature_ranges)
        EXPECT(
            same_bits(a->feature_ranges, b->feature_ranges, (size_t)a->feature_count * 2 * sizeof(double)));
}

#define SAME(member) same_bits(&a->member, &b->member, sizeof a->member)

static void expect_same_shape(const vxc_kernel_shape *a, const vxc_kernel_shape *b, int32_t dims) {
    EXPECT(SAME(region) && SAME(size) && SAME(stride) && SAME(dilation) && SAME(padding) && SAME(extent));
    EXPECT(SAME(offset_count));
    EXPECT(same_bits(a->offsets, b->offsets, (size_t)(a->offset_count * dims) * sizeof *a->offsets));
}

static void expect_same_node(const vxc_node *a, const vxc_node *b, int32_t dims) {
    const char *names[] = {a->name, a->input, a->other,    a->weights,
                           a->bias, a->mean,  a->variance, a->constant},
               *others[] = {b->name, b->input, b->other,    b->weights,
                            b->bias, b->mean,  b->variance, b->constant};
    expect_same_names(names, others, COUNT(names));
    EXPECT(SAME(op) && SAME(transposed) && SAME(output) && SAME(activation) && SAME(reduction));
    EXPECT(SAME(combination) && SAME(groups) && SAME(alpha) && SAME(epsilon) && SAME(channels));
    EXPECT(SAME(function) && SAME(reversed) && SAME(start) && SAME(length) && SAME(k));
    EXPECT(!a->shape == !b->shape);
    if (a->shape && b->shape) expect_same_shape(a->shape, b->shape, dims);
}

static void expect_same_output(const vxc_model_output *a, const vxc_model_output *b) {
    expect_same_names((const char *[]){a->name, a->node}, (const char *[]){b->name, b->node}, 2);
    EXPECT(SAME(rows) && SAME(extent) && SAME(origin) && SAME(channels));
}

/* The public getters cannot list the tensors that no node uses. */
static void expect_same_model(const vxc_model *a, const vxc_model *b) {
    expect_same_input(&a->input, &b->input);
    EXPECT(SAME(nodes.count) && SAME(tensors.count) && SAME(outputs.count));
    for (int64_t i = 0; i < a->outputs.count; i++) {
        const vxc_named_output *first = a->outputs.items[i], *second = b->outputs.items[i];
        expect_same_output(&first->output, &second->output);
    }
    for (int64_t i = 0; i < a->nodes.count; i++) {
        const vxc_model_node *first = a->nodes.items[i], *second = b->nodes.items[i];
        expect_same_node(&first->node, &second->node, a->input.dims);
    }
    for (int64_t i = 0; i < a->tensors.count; i++) {
        const vxc_model_tensor *tensor = a->tensors.items[i];
        vxc_tensor first = tensor->values, second;
        expect_printable(tensor->name);
        EXPECT(vxc_model_get_tensor(b, tensor->name, &second) == VXC_OK);
        EXPECT(first.rows == second.rows && first.channels == second.channels && first.dtype == second.dtype);
        EXPECT(same_bits(first.data, second.data,
                         (size_t)(first.rows * first.channels) * vxc_dtype_size(first.dtype)));
    }
}

void try_file(const char *path, size_t size, uint64_t choice) {
    vxc_model *model = (vxc_model *)&size, *again = NULL;
    vxc_status status = vxc_model_load(path, &model);
    EXPECT((status == VXC_OK) == (model != NULL));
    if (!model) {
        expect_refusal(status, path);
        return;
    }
    const char *copy = path_beside("copy");
    EXPECT(vxc_model_save(model, copy) == VXC_OK && vxc_model_load(copy, &again) == VXC_OK);
    expect_same_model(model, again);
    vxc_model_release(again);
    plan_and_run(model, choice);
    vxc_model_release(model);
}
