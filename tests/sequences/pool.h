/* The live objects of a sequence, each with what the oracle says that it holds. The records are scratch
 * memory, and last as long as the sequence, so one may point to another that has been released. */
#ifndef VOXCONV_SEQUENCES_POOL_H
#define VOXCONV_SEQUENCES_POOL_H

#include "sequences/call.h"
#include "support/oracle.h"

typedef enum live_kind { MANAGER, SET, KMAP, ROWMAP, FILTER, TENSOR, MODEL, PLAN, LIVE_KINDS } live_kind;

/* Every record starts with this. */
typedef struct live {
    live_kind kind;
    int number;
    void *handle;
    live_context *context;
    const char *made_by;
    const struct live *sources[2];
    void *memory; /* of the device, which the fuzzer has lent it */
    size_t memory_size;
} live;

typedef struct live_manager {
    live base;
    int dims;
    double centre[VXC_MAX_DIMS]; /* where its sets lie, so that they meet */
} live_manager;

typedef struct live_set {
    live base;
    const live_manager *manager; /* of ragged rows, a stand-in with no axes and no handle */
    oracle_set expected;         /* no rows if it has a fault */
    int64_t non_finite, cropped;
    unsigned faults;   /* the statuses that its fault may have; only a GPU makes such a set */
    uint64_t fault_id; /* of the set where the fault arose, or 0 if that is not certain */
    int64_t needed;    /* after an overflow there */
    int64_t capacity;
} live_set;

/* The rows of a set, or with no set a plain number of them. */
typedef struct extent {
    const live_set *set;
    int64_t rows;
} extent;

static inline extent rows_of(const live_set *set) { return (extent){set, set->expected.rows.rows}; }
static inline extent plain_rows(int64_t rows) { return (extent){NULL, rows}; }

/* The most rows that a tensor may have. */
static inline int64_t room_of(extent rows) { return rows.set ? rows.set->capacity : rows.rows; }

/* The capacity, or the count if the host knows it. */
int64_t draw_tensor_rows(extent rows);
bool is_count_known(const live_set *set);

typedef struct live_kmap {
    live base;
    const live_set *in, *out;
    matrix sources; /* as oracle_kmap() gives them */
} live_kmap;

typedef struct live_rowmap {
    live base;
    extent items, rows;
    matrix targets, weights; /* a row for each item; no weights unless the map is weighted */
} live_rowmap;

void clear_pool(void);

/* Adds the object that the latest call made, on that call's context. */
void add_live(void *record, live_kind kind, void *handle);

/* The step's scratch memory must last, because a record points to it. */
void keep_scratch(void);
bool take_keep_scratch(void);

/* Often the newest. NULL if there is none. */
void *pick_live(live_kind kind);

/* As above, for a call that takes the object's context, which must not have been released. */
void *pick_usable(live_kind kind);

/* Each describes the object and gives its handle, or a spoiled one. A set that is known to have a fault makes
 * the call fail. */
void *live_argument(const void *record);
vxc_coords *set_argument(const live_set *set);
vxc_coords *optional_set_argument(const live_set *set);
vxc_kmap *kmap_argument(const live_kmap *map);
vxc_rowmap *rowmap_argument(const live_rowmap *map);
vxc_rowmap *optional_rowmap_argument(const live_rowmap *map);

/* These release by fuzzed calls: one object, those that there are too many of, and all in a random order. */
void release_any(void);
void release_surplus(void);
void release_all(void);

/* After a failure. */
void abandon_pool(void);

#endif
