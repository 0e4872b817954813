/* The context that every test gets, and the checks that follow every test. */
#ifndef VOXCONV_TESTS_FIXTURE_H
#define VOXCONV_TESTS_FIXTURE_H

#include "support/cuda_calls.h"
#include "support/harness.h"

/* A backend, a convolution path and a type. */
typedef struct conv_variant {
    const char *name;
    bool gpu;
    bool tf32;
    vxc_conv_path path;
    vxc_dtype dtype;
} conv_variant;

/* Ends with a NULL name. */
extern const conv_variant conv_variants[];

/* fp32 on the automatic path. */
const conv_variant *default_variant(bool gpu);

typedef struct fixture {
    bool gpu;
    int32_t device;
    void *stream;           /* on a GPU, one that does not wait for the default stream */
    vxc_allocator memory;   /* for the test's own buffers, which nothing counts */
    vxc_allocator counting; /* all that `ctx` takes; its blocks come filled with 0xFF */
    vxc_context *ctx;

    /* A test may change these. */
    conv_variant variant;
    bool at_capacity;  /* helpers size tensors by capacity, and never fetch a count */
    int64_t fail_in;   /* if positive, the allocation that many from now fails */
    bool keep_failing; /* and so do all after it */
    int64_t refusals;  /* allocations that were made to fail */
} fixture;

extern fixture fx;

void fixture_open(const conv_variant *variant);

/* Runs the clean-ups, and asserts that the stream synchronises, that no error is pending, that no request for
 * zero work reached the gate, and that every byte came back. */
void fixture_close(void);

/* Cleans up after a failure. False if the GPU is lost to this process. */
bool fixture_abandon(void);

/* On the CPU the first two are both the host allocator. */
typedef enum allocator_kind {
    POOL_ALLOCATOR,
    PLAIN_ALLOCATOR,
    ARENA_ALLOCATOR,
    ALLOCATOR_KINDS
} allocator_kind;
extern const char *const allocator_names[ALLOCATOR_KINDS];
vxc_allocator *make_allocator(allocator_kind kind);

/* Replaces fx.ctx with a context over `inner`, or over the uncounted default for NULL. Call it before
 * anything is made from fx.ctx. */
void use_allocator(const vxc_allocator *inner);

/* Device memory that lasts until its scope unwinds, aligned to 256 bytes and not initialised. */
void *device_scratch(size_t size);

/* These bypass the library, so they neither change its counters nor report its faults. The copy waits. */
void device_copy(void *to, const void *from, size_t size);
void device_fill(void *to, int byte, size_t size);

vxc_diagnostics diagnostics(void);
vxc_allocator_usage usage_of(const vxc_allocator *counting);
vxc_conv_options variant_options(void);
bool has_path(vxc_conv_path path);

/* Asserts that a call of cuda_api succeeds. */
#define CUDA(call) assert_cuda(cuda_api.call, #call)
void assert_cuda(int error, const char *call);

#endif
