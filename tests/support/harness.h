/* Declaring tests, asserting on statuses, and cleaning up after a test however it ends. */
#ifndef VOXCONV_TESTS_HARNESS_H
#define VOXCONV_TESTS_HARNESS_H

#include <check.h>
#include <inttypes.h>
#include <voxconv/voxconv.h>

#define COUNT(array) ((int)(sizeof(array) / sizeof((array)[0])))

/* Where a test runs. EACH_VARIANT repeats it for every convolution path and type of the backend. */
enum { ON_CPU = 1, ON_GPU = 2, ON_BOTH = ON_CPU | ON_GPU, EACH_VARIANT = 4 };

typedef struct test_definition {
    const char *file;
    const char *name;
    int where;
    int (*count)(void);
    const char *(*label)(int item);
    void (*body)(int item);
} test_definition;

void register_test(const test_definition *test);

/* Registers the test, and keeps it for label_every_test(). */
void declare_test(const test_definition *test);

/* Evaluates the label of every item of every test, selected or not. */
void label_every_test(void);

/* Makes one Check test for each backend and each `item` below `count`; `label` names the item. The suite is
 * the file's: tests/coords/test_sets.c is "coords/sets". */
#define TEST_EACH(name, where, count, label)                                                                 \
    static void test_##name(int item);                                                                       \
    static int count_##name(void) { return count; }                                                          \
    static const char *label_##name(__attribute__((unused)) int item) { return label; }                      \
    __attribute__((constructor)) static void register_##name(void) {                                         \
        static const test_definition test = {                                                                \
            __FILE__, #name, where, count_##name, label_##name, test_##name};                                \
        declare_test(&test);                                                                                 \
    }                                                                                                        \
    static void test_##name(__attribute__((unused)) int item)

/* Runs for each entry of an array of structs that have a `name`. */
#define TEST_TABLE(test, where, table) TEST_EACH(test, where, COUNT(table), (table)[item].name)
#define TEST(name, where) TEST_EACH(name, where, 1, NULL)

/* Ends the test as skipped. Equal reasons are counted together in the summary. */
_Noreturn void skip_test(const char *reason);

/* A failure's report includes the latest note of each level. A note clears those of the levels after it. */
typedef enum note_level { NOTE_CASE, NOTE_GEOMETRY, NOTE_LAYER, NOTE_LEVELS } note_level;
void note(note_level level, const char *format, ...) VXC_PRINTF(2);
const char *note_text(note_level level);

/* Asserts a call's status and, unless `words` is NULL, that the message has them as whole words. */
#define REFUSED(status, words, ...) assert_status((__VA_ARGS__), status, words, #__VA_ARGS__, __LINE__)
#define OK(...) assert_status((__VA_ARGS__), VXC_OK, NULL, #__VA_ARGS__, __LINE__)
void assert_status(vxc_status status, vxc_status expected, const char *words, const char *call, int line);

/* Clean-ups run in reverse order when the test ends, or in unwind() if they came after its mark. Each thread
 * has its own, and any but the main one ends with unwind(0). */
void defer(void (*cleanup)(void *), void *object);
size_t scope_mark(void);
void unwind(size_t mark);

/* Runs the object's latest clean-up now. */
void drop(const void *object);

/* Zeroed host memory that lasts until its scope unwinds. */
void *scratch(size_t size);

/* A string in scratch memory. */
const char *text(const char *format, ...) VXC_PRINTF(1);

/* Defers the release of a library object. */
#define OWN(object)                                                                                          \
    defer(_Generic((object), vxc_context *                                                                   \
                   : release_context, vxc_manager *                                                          \
                   : release_manager, vxc_coords *                                                           \
                   : release_coords, vxc_kmap *                                                              \
                   : release_kmap, vxc_rowmap *                                                              \
                   : release_rowmap, vxc_filter *                                                            \
                   : release_filter, vxc_allocator *                                                         \
                   : release_allocator),                                                                     \
          object)
void release_context(void *object);
void release_manager(void *object);
void release_coords(void *object);
void release_kmap(void *object);
void release_rowmap(void *object);
void release_filter(void *object);
void release_allocator(void *object);

/* Asserts that a call which takes `&object` succeeds, and owns the object. */
#define MAKE(object, ...) (assert_status((__VA_ARGS__), VXC_OK, NULL, #__VA_ARGS__, __LINE__), OWN(object))

#endif
