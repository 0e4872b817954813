/* A sequence's two contexts. One takes its memory from the device's allocator, and the other from an arena.
 *
 * Closing a GPU context waits for every thread's work, so a thread keeps its two from sequence to sequence.
 * Only some sequences make their own in place of the first, and may release it before its objects. */
#ifndef VOXCONV_SEQUENCES_CONTEXTS_H
#define VOXCONV_SEQUENCES_CONTEXTS_H

#include "sequences/run.h"

/* The deferred faults that no call has reported. */
typedef struct unseen_faults {
    unsigned statuses; /* that the next wait may give */
    bool certain;      /* that it gives one */
    int count;
    uint64_t set_id; /* of the latest */
} unseen_faults;

typedef struct live_context {
    const char *name;
    vxc_context *handle; /* NULL once it is released */
    void *stream;
    vxc_allocator counting; /* cleared with the default allocator */
    bool is_own;            /* the sequence made it */
    uint64_t latest_set_id;
    unseen_faults unseen;
} live_context;

void open_contexts(void);
void close_contexts(void);

void begin_contexts(int64_t seed);

/* Once all objects are released: checks that every byte came back. */
void end_contexts(void);

/* After a failure, instead. */
void replace_contexts(void);

/* Mostly the same one within a sequence. NULL if it is released. */
live_context *pick_context(void);
live_context *other_context(const live_context *context);

/* Each thread has two, which are NULL on the CPU. */
void *thread_stream(int which);

/* Memory of the device, ready for any stream. */
void *take_device_memory(size_t size);
void return_device_memory(void *memory, size_t size);

/* A kernel has found a fault in that set, or in none for 0, and has told the context if `certain`. */
void post_fault(live_context *context, unsigned statuses, uint64_t set_id, bool certain);

#endif
