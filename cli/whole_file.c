#include "whole_file.h"

#include <unistd.h>

static vxc_atomic_file *volatile guarded;

/* Dying of the same signal lets a shell's loop see the interruption. */
static void clean_up_and_die(int number) {
    const vxc_atomic_file *file = guarded;
    if (file && file->pending) unlink(file->temporary);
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
}

vxc_status whole_file_open(const char *path, const char *temporary, vxc_atomic_file *file) {
    if (temporary) return vxc_atomic_open(path, temporary, file);
    file->pending = 0;
    guarded = file;
    catch_signals();
    const vxc_status status = vxc_atomic_open(path, NULL, file);
    if (status != VXC_OK) guarded = NULL;
    return status;
}

vxc_status whole_file_close(vxc_atomic_file *file, vxc_status status) {
    status = vxc_atomic_close(file, status);
    if (guarded == file) guarded = NULL;
    return status;
}
