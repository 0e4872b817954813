/* Running the tool from a shell, in a temporary folder. File names are relative to that folder. */
#ifndef VOXCONV_TESTS_SHELL_H
#define VOXCONV_TESTS_SHELL_H

#include <jansson.h>
#include <sys/types.h>
#include <voxconv/runtime.h>

#include "support/fixture.h"

typedef struct outcome {
    int code; /* or minus the signal that ended it */
    const char *out, *err;
    json_t *json; /* NULL unless stdout is one JSON value and nothing else */
} outcome;

/* Makes the folder, which lasts as long as the test. Skips the test in a build without the tool. */
void enter_folder(void);
const char *in_folder(const char *name);

/* In `command`, "$VOXCONV" is the tool. */
pid_t shell_start(const char *command);
outcome shell_finish(pid_t child);
outcome shell(int expected_code, const char *command);

/* Both assert the exit code. The second is `voxconv run` on the test's backend, and asserts that it printed
 * JSON. */
outcome tool(int expected_code, const char *arguments);
outcome tool_run(int expected_code, const char *arguments);

void put_file(const char *name, const void *bytes, size_t size);

/* The bytes, with a 0 after them. `size` may be NULL. */
const char *get_file(const char *name, size_t *size);

/* The member at a path such as "files.0.points", which must exist. */
json_t *member(json_t *json, const char *path);

#define ASSERT_SAYS(said, words) ck_assert_msg(strstr(said, words), "no \"%s\" in: %.900s", words, said)
#define ASSERT_COUNT(json, path, count)                                                                      \
    ck_assert(json_is_integer(member(json, path)) && json_integer_value(member(json, path)) == (count))
#define ASSERT_TEXT(json, path, words) ck_assert_pstr_eq(json_string_value(member(json, path)), words)

/* Each has voxels of 1, crops at x = 1e6, and takes z, intensity times 2, and one. These are the scores of
 * "high", "bright" and "plain" in a voxel; then the kind says what follows. */
typedef enum model_kind {
    SCORES,
    SINGLE,  /* nothing, but it voxelises in float32 */
    POOLED,  /* their mean over the cloud */
    DILATED, /* seven layers that pass them on, while each grows the set by a voxel on every side */
    SHIFTED  /* a layer whose set is one voxel along x from the input's */
} model_kind;

/* Saves it as "model". */
void put_model(model_kind kind);
void put_model_of_classes(model_kind kind, const char *const classes[3]);

/* A KITTI file of points 30 apart, in rows of 1000, in which point i has the label i % 3. */
void put_scan(const char *name, int points);

#endif
