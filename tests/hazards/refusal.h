/* Asserting that input is refused within a second, with 1 GB of memory to use.
 *
 * On the CPU the call runs in a child process, which may map 1 GB more than it starts with. On a GPU the
 * context's allocator has that limit. Time is the processor's, so that other programs do not count. */
#ifndef VOXCONV_TESTS_REFUSAL_H
#define VOXCONV_TESTS_REFUSAL_H

#include "hazards/hazard.h"
#include "net/graphs.h"

enum { TOO_MANY = VXC_MAX_ROWS + 1, LONG_ROWS = VXC_MAX_ROWS / VXC_MAX_VOLUME + 1 };

/* What an attempt can use, since it must not assert, and where it leaves what it makes. */
typedef struct workbench {
    vxc_manager *manager;
    vxc_coords *line, *long_line;    /* of 3 and of LONG_ROWS rows */
    const vxc_tensor *rows, *points; /* in batch items 0, 1 and -1; at x = 0, 2 and 4 */
    const vxc_tensor *scores;
    vxc_model *unet, *growing;
    void *unreadable; /* stands for the data of a tensor that is too large to exist */

    vxc_manager *made_manager;
    vxc_coords *set;
    vxc_rowmap *rowmap;
    vxc_kmap *kmap;
    vxc_filter *filter;
    vxc_plan *plan;
    vxc_tensor tensor;
} workbench;

typedef vxc_status attempt(workbench *b);

void assert_refused(attempt *call, vxc_status expected, const char *words);

/* Those with a HUGE_TENSOR run on the CPU only: a GPU would refuse it sooner, for lying in no memory. */
#define LIMIT(name, where, status, words)                                                                    \
    static attempt attempt_##name;                                                                           \
    HAZARD(name, where) { assert_refused(attempt_##name, status, words); }                                   \
    static vxc_status attempt_##name(__attribute__((unused)) workbench *b)

#define HUGE_TENSOR(rows, channels, dtype) (&(vxc_tensor){b->unreadable, rows, channels, channels, dtype})

#endif
