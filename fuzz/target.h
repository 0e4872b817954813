/* What the fuzz targets share. An input is a plain file, so any file can be a seed, and any finding can be
 * given to the tool. */
#ifndef VOXCONV_FUZZ_TARGET_H
#define VOXCONV_FUZZ_TARGET_H

#include <stdint.h>
#include <voxconv/status.h>

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

/* Each target defines this. `choice` is a hash of the file, for whatever else the target varies. */
void try_file(const char *path, size_t size, uint64_t choice);

/* Takes a number below `count` out of `choice`. */
uint64_t choose(uint64_t *choice, uint64_t count);

/* A path in the input's folder, valid until the next call. The file is removed at exit. */
const char *path_beside(const char *name);

/* Aborts, so that libFuzzer keeps the input. */
#define EXPECT(condition) ((condition) ? (void)0 : report_finding(#condition, __FILE__, __LINE__))
_Noreturn void report_finding(const char *condition, const char *file, int line);

/* Expects UTF-8 with no control character. */
void expect_printable(const char *text);

/* Expects a refusal of the file's contents, whose message has the path and then a printable cause. */
void expect_refusal(vxc_status status, const char *path);

#endif
