/* What the threads of a run share: its settings, and the device. */
#ifndef VOXCONV_SEQUENCES_RUN_H
#define VOXCONV_SEQUENCES_RUN_H

#include <voxconv/status.h>

#include "support/harness.h"

enum { MOST_THREADS = 256 };

typedef struct run_settings {
    const char *program;
    bool gpu, trace, complete;
    int64_t seed, calls, sequences, seconds, threads;

    int32_t device;
    bool has_tf32;        /* the kernels that the GPU runs are not Turing's */
    bool emulates;        /* fp32 takes the tensor cores by default */
    bool wgmma;           /* whether that path is there */
    vxc_allocator memory; /* the device's */
} run_settings;

extern run_settings settings;

/* For what no sequence can run without: ends the program. */
_Noreturn void give_up(const char *what, const char *why);

/* A thread opens once, runs any number of sequences, and closes. */
void open_thread(int index);
void run_sequence(int64_t seed);
void close_thread(void);

#endif
