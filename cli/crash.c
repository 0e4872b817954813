#include "crash.h"

#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "report.h"

static _Thread_local const char *volatile suspect;
static struct sigaction earlier;

static void on_crash(int number) {
    const char *parts[] = {"voxconv: ", suspect, ": its points are damaged, and crashed LASzip\n"};
    if (!parts[1]) {
        sigaction(number, &earlier, NULL); /* The fault comes again on return. */
        return;
    }
    for (int i = 0; i < COUNT(parts); i++)
        if (write(STDERR_FILENO, parts[i], strlen(parts[i])) < 0) break;
    _exit(CODE_INPUT);
}

static void catch_crashes(void) {
    sigaction(SIGSEGV, &(struct sigaction){.sa_handler = on_crash, .sa_flags = SA_ONSTACK}, &earlier);
}

void blame_crash_on(const char *path) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    static _Thread_local char room[1 << 16];
    static _Thread_local stack_t usual;
    pthread_once(&once, catch_crashes);
    suspect = path;
    if (path)
        sigaltstack(&(stack_t){.ss_sp = room, .ss_size = sizeof room}, &usual);
    else
        sigaltstack(&usual, NULL);
}
