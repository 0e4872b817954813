/* The tests' own use of CUDA, through the same copy of the runtime as the library's. It is a table so that
 * GPU tests compile, and are counted as skipped, in a build without CUDA. */
#ifndef VOXCONV_TESTS_CUDA_CALLS_H
#define VOXCONV_TESTS_CUDA_CALLS_H

#include <voxconv/status.h>

/* An int result is a cudaError_t. */
typedef struct cuda_calls {
    const char *(*error_name)(int error);
    int (*take_error)(void);
    int (*get_device)(int *device);
    int (*capability)(int *major);
    int (*create_stream)(void **stream); /* one that does not wait for the default stream */
    void (*destroy_stream)(void *stream);
    int (*wait)(void *stream);
    bool (*is_busy)(void *stream);
    int (*copy)(void *to, const void *from, size_t size, void *stream);
    int (*fill)(void *to, int byte, size_t size, void *stream);
    int (*delay)(int milliseconds, void *stream);
    int (*sum_below)(int n, int *sum); /* work that has nothing to do with the library */
    int (*launch_no_blocks)(void);     /* leaves its error pending */
    int (*begin_capture)(void *stream);
    int (*end_capture)(void *stream, void **graph);
    int (*launch_graph)(void *graph, void *stream);
    void (*destroy_graph)(void *graph);
} cuda_calls;

VXC_LINKAGE const cuda_calls cuda_api;

#endif
