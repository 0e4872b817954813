#include "whole_file.h"

#include <unistd.h>

#include "shared/atomic_file.h"

static vxc_atomic_file output;

/* Dying of the same signal lets a shell's loop see the interruption. */
static void clean_up_and_die(int number) {
    if (output.pending) unlink(output.temporary);
    signal(number, SIG_DFL);
    raise(number);
}

static void catch_signals(void) {
    static const int fatal[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT};
    for (int i = 0; i < COUNT(fatal); i++) {
        struct sigaction action;
        /* One that is ignored, as under nohup, stays so. */
        if (sigaction(fatal[i], NULL, &action) != 0 || action.sa_handler != SIG_DFL) continue;
        action.sa_handler = clean_up_and_die;
        sigaction(fatal[i], &action, NULL);
    }
    signal(SIGXFSZ, SIG_IGN); /* a limit on file size then fails the write, like a full disk */
}

vxc_status write_whole_file(const char *path, file_writer *writer, const void *content) {
    catch_signals();
    TRY(vxc_atomic_open(path, &output));
    return vxc_atomic_close(&output, writer(output.stream, content));
}
