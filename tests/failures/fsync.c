#include "failures/fsync.h"

#include "failures/host_memory.h"
#include "support/harness.h"

static _Thread_local bool skipping;

WRAP(int, fsync, (int descriptor)) { return skipping ? 0 : real_fsync(descriptor); }

static void clear(void *flag) { *(bool *)flag = false; }

void skip_fsync(void) {
    skipping = true;
    defer(clear, &skipping);
}
