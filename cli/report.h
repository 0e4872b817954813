/* How the tool fails and what it prints. Inside it, failures travel as a status and vxc_last_error(). */
#ifndef CLI_REPORT_H
#define CLI_REPORT_H

#include <inttypes.h>
#include <jansson.h>
#include <voxconv/runtime.h>

#define COUNT(array) ((int)(sizeof(array) / sizeof((array)[0])))

#define TRY(call)                                                                                            \
    do {                                                                                                     \
        vxc_status tried = (call);                                                                           \
        if (tried != VXC_OK) return tried;                                                                   \
    } while (0)

/* An expression whose value the static analyser can see. */
#define FAIL(status, ...) (vxc_fail(status, __VA_ARGS__), status)

#define REQUIRE(condition, ...)                                                                              \
    do {                                                                                                     \
        if (!(condition)) return FAIL(VXC_ERR_INVALID, __VA_ARGS__);                                         \
    } while (0)

#define REQUIRE_MEMORY(pointer)                                                                              \
    do {                                                                                                     \
        if (!(pointer)) return FAIL(VXC_ERR_NO_MEMORY, "out of memory");                                     \
    } while (0)

/* Scripts depend on these numbers. */
typedef enum exit_code {
    CODE_OK = 0,
    CODE_COMPUTE = 1,
    CODE_USAGE = 2,
    CODE_INPUT = 3,
    CODE_OUTPUT = 4,
    CODE_DEVICE = 5
} exit_code;

/* For a function that gives an exit code. */
#define TRY_AS(code, call)                                                                                   \
    do {                                                                                                     \
        if ((call) != VXC_OK) return code;                                                                   \
    } while (0)

/* Prints a line on stderr, after the tool's name. */
void say(const char *format, ...) VXC_PRINTF(1);

/* vxc_last_error() without the name of the library call, which means nothing to the tool's user. */
const char *last_failure(void);

/* The messages of the library's readers start with their file's name. This gives the rest, or all of another.
 */
const char *without_file(const char *message, const char *file);

/* Says the latest failure on stderr, after `file` unless that is NULL, and records it in `report`. Returns
 * `code`. */
exit_code report_failure(json_t *report, const char *file, exit_code code);

/* A JSON string, with '?' for the bytes of a text that is not UTF-8. Null for NULL. */
json_t *text_json(const char *text);

/* An array of `count` finite numbers. */
json_t *numbers_json(const double *values, int count);

/* These add a member to an object. */
void put(json_t *object, const char *key, json_t *value);
void put_text(json_t *object, const char *key, const char *text);
void put_count(json_t *object, const char *key, int64_t count);

/* Prints an object for people: a line for each member, and a line for each object of a list. */
void print_report(json_t *report);

#endif
