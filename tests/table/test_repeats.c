/* Every operator gives the same bits again: with a fresh manager, and after running out of memory. */
#include "table/operators.h"

static const trial *run_first(const operator_entry *entry, const scene *s) {
    const trial *first = run_trial(entry, s, NULL);
    for (int i = 0; i < first->written_count; i++) fetch_written(&first->written[i]);
    return first;
}

static void assert_repeats(const trial *first) {
    size_t mark = scope_mark(), live = usage_of(&fx.counting).live_bytes;
    const trial *again = run_trial(first->entry, first->scene, first);
    for (int i = 0; i < first->written_count; i++)
        assert_same_bits(first->written[i].name, again->written[i].tensor, first->written[i].tensor);
    unwind(mark);
    ck_assert_uint_eq(usage_of(&fx.counting).live_bytes, live);
}

/* Each batch item, and the voxel with the most points, is a segment of over a thousand rows. */
TEST_OPERATORS(bit_for_bit, ON_BOTH) {
    const scene *s =
        make_scene((scene_spec){.name = "a large scene", .voxels = 3000, .points = 6000, .channels = 8});
    for (int half = 0; half < 2; half++) {
        fx.variant.dtype = half ? VXC_F16 : VXC_F32;
        note(NOTE_CASE, "run 1");
        const trial *first = run_first(&operators[item], s);
        for (int run = 2; run <= (fx.gpu ? 20 : 2); run++) {
            note(NOTE_CASE, "run %d", run);
            assert_repeats(first);
        }
    }
}

/* The trial asserts the status of the call that is refused, and makes that call again. */
static void fail_each_allocation(const operator_entry *entry, const scene *s) {
    const trial *first = run_first(entry, s);
    int64_t nth = 0;
    do {
        note(NOTE_CASE, "allocation %" PRId64 " fails", ++nth);
        fx.fail_in = nth;
        fx.refusals = 0;
        assert_repeats(first);
    } while (fx.refusals > 0);
    fx.fail_in = 0;
    ck_assert_int_gt(nth, 1);
}

TEST_OPERATORS(after_each_failed_allocation, ON_BOTH) {
    const scene *s =
        make_scene((scene_spec){.name = "a small scene", .voxels = 40, .points = 70, .channels = 3});
    fx.variant.dtype = VXC_F16;
    fail_each_allocation(&operators[item], s);
    if (!fx.gpu || !has_paths(&operators[item])) return;
    fx.variant.path = VXC_PATH_EXPLICIT;
    fail_each_allocation(&operators[item], s);
}
