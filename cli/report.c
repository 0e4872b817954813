#include "report.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "progress.h"

void say(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    flockfile(stderr);
    fflush(stdout);
    progress_hide();
    fputs("voxconv: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    funlockfile(stderr);
    va_end(arguments);
}

const char *last_failure(void) {
    const char *message = vxc_last_error();
    const char *end = message + strspn(message, "abcdefghijklmnopqrstuvwxyz_");
    return strncmp(message, "vxc_", 4) == 0 && strncmp(end, ": ", 2) == 0 ? end + 2 : message;
}

const char *without_file(const char *message, const char *file) {
    const size_t length = strlen(file);
    return strncmp(message, file, length) == 0 && strncmp(message + length, ": ", 2) == 0
               ? message + length + 2
               : message;
}

exit_code report_failure(json_t *report, const char *file, exit_code code) {
    const char *message = last_failure();
    if (file)
        say("%s: %s", file, without_file(message, file));
    else
        say("%s", message);
    put_text(report, "error", message);
    put_count(report, "exit_code", code);
    return code;
}

json_t *text_json(const char *text) {
    if (!text) return json_null();
    json_t *string = json_string(text);
    char *plain = string ? NULL : strdup(text);
    if (!plain) return string;
    for (char *c = plain; *c; c++)
        if ((unsigned char)*c > 127) *c = '?';
    string = json_string(plain);
    free(plain);
    return string;
}

json_t *numbers_json(const double *values, int count) {
    json_t *list = json_array();
    for (int i = 0; i < count; i++) json_array_append_new(list, json_real(values[i]));
    return list;
}

void put(json_t *object, const char *key, json_t *value) { json_object_set_new(object, key, value); }
void put_text(json_t *object, const char *key, const char *text) { put(object, key, text_json(text)); }
void put_count(json_t *object, const char *key, int64_t count) { put(object, key, json_integer(count)); }

static void print_value(json_t *value) {
    const char *key, *separator = "";
    size_t index;
    json_t *part;
    switch (json_typeof(value)) {
    case JSON_OBJECT:
        json_object_foreach(value, key, part) {
            if (json_is_null(part)) continue;
            printf("%s%s ", separator, key);
            print_value(part);
            separator = ", ";
        }
        break;
    case JSON_ARRAY:
        if (!json_array_size(value)) fputs("none", stdout);
        json_array_foreach(value, index, part) {
            fputs(json_is_object(part) ? "\n  " : index ? " " : "", stdout);
            print_value(part);
        }
        break;
    case JSON_STRING: fputs(json_string_value(value), stdout); break;
    case JSON_INTEGER: printf("%" JSON_INTEGER_FORMAT, json_integer_value(value)); break;
    case JSON_REAL: printf("%.12g", json_real_value(value)); break;
    case JSON_NULL: fputs("none", stdout); break;
    default: fputs(json_is_true(value) ? "yes" : "no", stdout);
    }
}

void print_report(json_t *report) {
    const char *key;
    json_t *value;
    json_object_foreach(report, key, value) {
        printf("%-*s", json_is_object(json_array_get(value, 0)) ? 0 : 15, key);
        print_value(value);
        putchar('\n');
    }
}
