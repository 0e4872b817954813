/* The voxconv tool. The Python package has it too. */
#include <errno.h>
#include <signal.h>
#include <string.h>

#include "commands.h"
#include "tool.h"

static exit_code dispatch(const options *o, json_t *report) {
    if (o->help) return command_help(o, report);
    if (o->version) {
        put_text(report, "version", vxc_version());
        if (!o->json) printf("voxconv %s\n", vxc_version());
        return CODE_OK;
    }
    if (o->command == COMMAND_INFO) return command_info(o, report);
    return o->command == COMMAND_INSPECT ? command_inspect(o, report) : command_run(o, report);
}

int tool_main(int argc, char **argv) {
    signal(SIGXFSZ, SIG_IGN); /* a limit on file size then fails the write, like a full disk */
    options o;
    json_t *report = json_object();
    exit_code code = options_parse(argc, argv, &o) == VXC_OK ? dispatch(&o, report)
                                                             : report_failure(report, NULL, CODE_USAGE);
    if (code == CODE_USAGE) say("see 'voxconv %s%s--help'", command_names[o.command], o.command ? " " : "");
    if (o.json) {
        json_dumpf(report, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(17));
        putchar('\n');
    }
    if (fflush(stdout) != 0 || ferror(stdout)) {
        say("cannot write to standard output: %s", strerror(errno));
        if (code == CODE_OK) code = CODE_OUTPUT;
    }
    json_decref(report);
    options_free(&o);
    return (int)code;
}
