/* Every operator gives the same bits again with a fresh manager. */
#include "table/operators.h"

/* Each batch item, and the voxel with the most points, is a segment of over a thousand rows. */
TEST_OPERATORS(bit_for_bit, ON_BOTH) {
    const scene *s =
        make_scene((scene_spec){.name = "a large scene", .voxels = 3000, .points = 6000, .channels = 8});
    for (int half = 0; half < 2; half++) {
        fx.variant.dtype = half ? VXC_F16 : VXC_F32;
        note(NOTE_CASE, "run 1");
        const trial *first = run_first_trial(&operators[item], s);
        for (int run = 2; run <= (fx.gpu ? 20 : 2); run++) {
            note(NOTE_CASE, "run %d", run);
            assert_repeats(first);
        }
    }
}
