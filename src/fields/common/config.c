#include "fields/common/config.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "io/printable.h"

/* Keeps the line ends, so that the parser's line numbers hold. */
static char *blank(char *from, const char *to) {
    for (; from < to; from++)
        if (*from != '\n') *from = ' ';
    return from;
}

static void blank_comments(char *text) {
    bool quoted = false;
    for (char *c = text; *c;) {
        const char *close = !quoted && c[0] == '/' && c[1] == '*' ? strstr(c + 2, "*/") : NULL;
        if (close) {
            c = blank(c, close + 2);
        } else if (!quoted && c[0] == '/' && c[1] == '/') {
            c = blank(c, c + strcspn(c, "\r\n"));
        } else {
            quoted ^= *c == '"';
            c += quoted && c[0] == '\\' && c[1] ? 2 : 1;
        }
    }
}

vxc_status vxc_config_parse(const char *what, const char *text, json_t **out) {
    *out = NULL;
    VXC_REQUIRE(text, "%s is NULL", what);
    char *plain = strdup(strncmp(text, "\xEF\xBB\xBF", 3) == 0 ? text + 3 : text);
    VXC_REQUIRE_HOST_MEMORY(plain);
    blank_comments(plain);
    vxc_status status = vxc_json_parse(what, plain, strlen(plain), out);
    free(plain);
    if (status != VXC_OK || json_is_object(*out)) return status;
    json_decref(*out);
    *out = NULL;
    return VXC_FAIL(VXC_ERR_FORMAT, "%s must be a JSON object", what);
}

vxc_status vxc_config_real(const json_t *object, const char *key, double least, double most, double *value) {
    const json_t *entry = json_object_get(object, key);
    if (!entry) return VXC_OK;
    VXC_REQUIRE(json_is_number(entry), "\"%s\" must be a number", key);
    const double number = json_number_value(entry);
    VXC_REQUIRE(number >= least && number <= most, "\"%s\" is %.10g, but must be from %.10g to %.10g", key,
                number, least, most);
    *value = number;
    return VXC_OK;
}

vxc_status vxc_config_count(const json_t *object, const char *key, int32_t least, int32_t most,
                            int32_t *value) {
    double number = *value;
    VXC_TRY(vxc_config_real(object, key, least, most, &number));
    VXC_REQUIRE(number == floor(number), "\"%s\" is %g, but must be a whole number", key, number);
    *value = (int32_t)number;
    return VXC_OK;
}

vxc_status vxc_config_flag(const json_t *object, const char *key, bool *value) {
    const json_t *entry = json_object_get(object, key);
    if (!entry) return VXC_OK;
    VXC_REQUIRE(json_is_boolean(entry), "\"%s\" must be true or false", key);
    *value = json_is_true(entry);
    return VXC_OK;
}

vxc_status vxc_config_object(const json_t *object, const char *key, const json_t **value) {
    const json_t *entry = json_object_get(object, key);
    if (!entry) return VXC_OK;
    VXC_REQUIRE(json_is_object(entry), "\"%s\" must be an object", key);
    *value = entry;
    return VXC_OK;
}

vxc_status vxc_config_choice(const json_t *object, const char *key, const char *const *names,
                             int32_t *value) {
    const json_t *entry = json_object_get(object, key);
    if (!entry) return VXC_OK;
    VXC_REQUIRE(json_is_string(entry), "\"%s\" must be a string", key);
    char known[256] = "";
    for (int32_t i = 0; names[i]; i++) {
        if (strcasecmp(names[i], json_string_value(entry)) == 0) {
            *value = i;
            return VXC_OK;
        }
        const size_t used = strlen(known);
        (void)snprintf(known + used, sizeof known - used, "%s%s", i ? ", " : "", names[i]);
    }
    char given[64];
    (void)snprintf(given, sizeof given, "%s", json_string_value(entry));
    vxc_make_printable(given);
    return VXC_FAIL(VXC_ERR_INVALID, "\"%s\" is \"%s\", but must be one of %s", key, given, known);
}

vxc_status vxc_config_nested_list(const json_t *object, const json_t **list) {
    *list = json_object_get(object, "nested");
    bool sound = json_array_size(*list) > 0;
    for (size_t i = 0; i < json_array_size(*list); i++) sound &= json_is_object(json_array_get(*list, i));
    VXC_REQUIRE(sound, "a Composite needs \"nested\", a list of one object or more");
    return VXC_OK;
}
