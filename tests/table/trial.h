/* One run of an operator, forward and backward, on a scene and with a manager of its own. The operator takes
 * its tensors from the trial and makes its calls through it, so tests can check it without knowing it. */
#ifndef VOXCONV_TESTS_TRIAL_H
#define VOXCONV_TESTS_TRIAL_H

#include "table/scene.h"

typedef struct row_space {
    int64_t live, room;
    int64_t per_item; /* if not 0, each batch item has this many rows, in order */
} row_space;

/* A tensor of random values. */
typedef struct given {
    const vxc_tensor *tensor;
    matrix values;
} given;

typedef enum written_kind { FEATURES, GRADIENT, COORDINATES, OTHER } written_kind;

/* A tensor that the operator has to fill. */
typedef struct written {
    const char *name;
    written_kind kind;
    const vxc_tensor *tensor;
    row_space rows;
    given partner; /* of FEATURES, their incoming gradient; of a GRADIENT, its operand */
} written;

typedef struct trial trial;

/* Added to a geometry: the trial's set is ragged rows, with a segment as long as each batch item. */
enum { RAGGED = 1 << 8 };

typedef struct operator_entry {
    const char *name;
    void (*run)(trial *t);
    int mode;     /* a reduction, activation, combination or the like */
    int geometry; /* which map, where `run` has several */
} operator_entry;

enum { MOST_TENSORS = 20, MOST_CALLS = 32 };

struct trial {
    const operator_entry *entry;
    const scene *scene;
    const trial *earlier;
    int mode, geometry; /* the latter without RAGGED */
    int64_t channels;
    vxc_manager *manager;
    vxc_coords *set; /* the scene's voxels */
    row_space voxels, points, items;

    given given[MOST_TENSORS];
    written written[MOST_TENSORS];
    const char *called[MOST_CALLS];
    int given_count, written_count, called_count;
    uint64_t launches; /* when the current call began */
};

/* Runs in the type and on the path of fx.variant. With `earlier`, a trial of the same entry and scene, it
 * reads that one's input tensors. The trial lasts until its scope unwinds. */
const trial *run_trial(const operator_entry *entry, const scene *s, const trial *earlier);

/* Returns the live rows, and asserts that they are finite and that nothing else was written. */
matrix fetch_written(const written *w);

/* Runs a trial, and asserts that it wrote what it had to. */
const trial *run_first_trial(const operator_entry *entry, const scene *s);

/* Runs it again, and asserts that it gives the same bits and keeps no memory. */
void assert_repeats(const trial *first);

/* The rest is for entries. */

typedef struct variable {
    const vxc_tensor *value, *grad;
} variable;

static inline row_space all_of(int64_t rows) { return (row_space){rows, rows, 0}; }

/* Records the set's coordinates, and under fx.at_capacity does not tell the library their count. */
row_space rows_of(trial *t, vxc_coords *set);

/* An operand has random values and a gradient to fill, a result the reverse, and a constant no gradient. */
variable operand(trial *t, const char *name, row_space rows, int64_t channels);
variable result(trial *t, row_space rows, int64_t channels);
const vxc_tensor *constant(trial *t, row_space rows, int64_t channels);
const vxc_tensor *side_result(trial *t, const char *name, row_space rows, int64_t columns, vxc_dtype dtype);

/* What a call is for. It may launch nothing if that is empty. */
typedef enum call_purpose {
    FOR_ANYTHING,
    FOR_THE_SCENE,
    FOR_THE_LAST_RESULT,
    FOR_THE_GRADIENTS
} call_purpose;

void begin_call(trial *t, const char *function);

/* False if a sweep made it fail, and the call is to be repeated. */
bool end_call(trial *t, call_purpose purpose, vxc_status status);

/* Each asserts success, and records that the trial `t` has called the function. */
#define CALL_FOR(purpose, function, ...)                                                                     \
    do begin_call(t, #function);                                                                             \
    while (!end_call(t, purpose, function(__VA_ARGS__)))
#define CALL(...) CALL_FOR(FOR_ANYTHING, __VA_ARGS__)
#define FORWARD(...) CALL_FOR(FOR_THE_LAST_RESULT, __VA_ARGS__)
#define BACKWARD(...) CALL_FOR(FOR_THE_GRADIENTS, __VA_ARGS__)
#define BUILD(...) BUILD_FOR(FOR_THE_SCENE, __VA_ARGS__)
#define BUILD_FOR(purpose, object, function, ...)                                                            \
    do {                                                                                                     \
        for (begin_call(t, #function); !end_call(t, purpose, function(__VA_ARGS__));                         \
             begin_call(t, #function))                                                                       \
            ck_assert_ptr_null(object);                                                                      \
        OWN(object);                                                                                         \
    } while (0)

#endif
