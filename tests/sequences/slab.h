/* A call's tensors. They all lie in one block of device memory, in a pattern that is NaN in every floating
 * type, so one copy stages them and the probe kernel brings them all back. Layouts and spoils are random. */
#ifndef VOXCONV_SEQUENCES_SLAB_H
#define VOXCONV_SEQUENCES_SLAB_H

#include "sequences/pool.h"
#include "sequences/reference.h"

/* What a call accepts of a tensor, and so cannot be spoiled. */
enum {
    ANY_ROWS = 1,
    ANY_COLUMNS = 2,
    ANY_FLOAT = 4,
    ANY_TYPE = 8,
    OPTIONAL = 16,
    MAY_OVERLAP = 32,
    LEADING = ANY_COLUMNS | ANY_FLOAT /* the tensor that the others must match */
};

/* Both may give NULL or an unsound view, and then the call is refused. `name` is the library's. `values`,
 * which the type must hold exactly, fills the first rows. */
const vxc_tensor *given(const char *name, extent rows, matrix values, vxc_dtype dtype, int freedom);
const vxc_tensor *wanted(const char *name, extent rows, int64_t columns, vxc_dtype dtype, int freedom);

/* Gives an input that serves as an output too. */
const vxc_tensor *overwritten(const vxc_tensor *input);

/* After the call: the first rows of an output, unless that is NULL. Each element must be within
 * `tolerance`, or that of its own type, times its scale. All else in the slab must stay as it was. */
void expect(const vxc_tensor *out, estimate result, double tolerance);
void expect_exactly(const vxc_tensor *out, matrix values);

/* The outputs may hold anything. */
void excuse_outputs(void);

/* The rest is for call.c and the threads. */
void open_slab(void);
void close_slab(void);
void clear_slab(void);
void clear_outputs(void);
void send_slab(void *stream);

/* On a GPU this also checks that no error is pending, and that a kernel runs. */
void fetch_slab(void *stream);
void check_slab_untouched(void);

#endif
