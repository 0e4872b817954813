#include "io/json.h"

#include <errno.h>
#include <stdlib.h>

#include "core/status.h"

vxc_status vxc_json_check_size(const char *what, uint64_t bytes) {
    VXC_ENSURE(bytes <= VXC_JSON_MAX_BYTES, VXC_ERR_RANGE, "%s has %" PRIu64 " bytes, over the limit of %d",
               what, bytes, VXC_JSON_MAX_BYTES);
    return VXC_OK;
}

/* Every value but the outermost follows a comma or an opening bracket. An empty list or object counts twice.
 */
static size_t count_values(const char *text, size_t size) {
    size_t values = 1;
    bool quoted = false;
    for (size_t i = 0; i < size; i++) {
        if (text[i] == '"')
            quoted = !quoted;
        else if (quoted)
            i += text[i] == '\\';
        else
            values += text[i] == ',' || text[i] == '[' || text[i] == '{';
    }
    return values;
}

vxc_status vxc_json_check_limits(const char *what, const char *text, size_t size) {
    VXC_TRY(vxc_json_check_size(what, size));
    size_t values = count_values(text, size);
    VXC_ENSURE(values <= VXC_JSON_MAX_VALUES, VXC_ERR_RANGE, "%s has %zu JSON values, over the limit of %d",
               what, values, VXC_JSON_MAX_VALUES);
    return VXC_OK;
}

size_t vxc_json_room(const char *text, size_t size) {
    enum { PER_BYTE = 6, PER_VALUE = 384 };
    return PER_BYTE * size + PER_VALUE * count_values(text, size);
}

/* When a token outgrows its buffer and there is no memory, Jansson drops a byte or aborts. So it starts only
 * if all that it can need is there. */
static bool has_room(const char *text, size_t size) {
    void *volatile room = malloc(vxc_json_room(text, size));
    bool found = room != NULL;
    free(room);
    return found;
}

vxc_status vxc_json_parse(const char *what, const char *text, size_t size, json_t **out) {
    *out = NULL;
    VXC_TRY(vxc_json_check_limits(what, text, size));
    VXC_REQUIRE_HOST_MEMORY(has_room(text, size));
    json_error_t error = {0};
    errno = 0;
    *out = json_loadb(text, size, JSON_REJECT_DUPLICATES, &error);
    if (*out) return VXC_OK;
    /* Jansson reports most failures of malloc() as bad syntax, or with no text. */
    VXC_REQUIRE_HOST_MEMORY(errno != ENOMEM && json_error_code(&error) != json_error_unknown &&
                            json_error_code(&error) != json_error_out_of_memory);
    return VXC_FAIL(VXC_ERR_FORMAT, "%s is not JSON: byte %d: %s", what, error.position, error.text);
}

/* json_dumps() leaves out a key if its buffer cannot grow just then, and still succeeds. */
char *vxc_json_dump(const json_t *json, int digits) {
    const size_t flags = JSON_COMPACT | JSON_REAL_PRECISION(digits), size = json_dumpb(json, NULL, 0, flags);
    char *text = size ? calloc(size + 1, 1) : NULL;
    if (text && json_dumpb(json, text, size, flags) == size) return text;
    free(text);
    return NULL;
}
