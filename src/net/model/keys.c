#include "net/model/keys.h"

#include <stdio.h>

_Static_assert(sizeof(vxc_op) == sizeof(int32_t), "enums are read and written as int32_t");

typedef union scalar {
    const char *text;
    int32_t narrow;
    int64_t wide;
    double real;
} scalar;

static size_t size_of(vxc_key_type type) {
    switch (type) {
    case VXC_KEY_TEXT: return sizeof(const char *);
    case VXC_KEY_CHOICE:
    case VXC_KEY_FLAG:
    case VXC_KEY_INT32: return sizeof(int32_t);
    case VXC_KEY_INT64:
    case VXC_KEY_REAL:
    case VXC_KEY_BOUND: return sizeof(int64_t);
    case VXC_KEY_NESTED: break;
    }
    return 0;
}

static bool applies(vxc_schema schema, const vxc_key *key) {
    return (schema.uses & key->needs) == key->needs;
}

static size_t count_of(const vxc_key *key, int32_t dims) {
    return key->per_axis ? (size_t)(key->length ? key->length : dims) : 1;
}

vxc_status vxc_json_put(json_t *object, const char *key, json_t *value) {
    VXC_REQUIRE_HOST_MEMORY(json_object_set_new(object, key, value) == 0);
    return VXC_OK;
}

static json_t *write_scalar(const vxc_key *key, const char *member) {
    scalar value = {0};
    memcpy(&value, member, size_of(key->type));
    switch (key->type) {
    case VXC_KEY_TEXT: return json_string(value.text);
    case VXC_KEY_CHOICE: return json_string(key->choice(value.narrow));
    case VXC_KEY_FLAG: return json_boolean(value.narrow);
    case VXC_KEY_INT32: return json_integer(value.narrow);
    case VXC_KEY_INT64: return json_integer(value.wide);
    case VXC_KEY_REAL:
    case VXC_KEY_BOUND: return isfinite(value.real) ? json_real(value.real) : json_null();
    case VXC_KEY_NESTED: break;
    }
    return NULL;
}

static json_t *write_member(const vxc_key *key, size_t count, const char *member) {
    size_t size = size_of(key->type);
    if (memcmp(member, member + size, (count - 1) * size) == 0) return write_scalar(key, member);
    json_t *list = json_array();
    for (size_t a = 0; a < count; a++) {
        if (json_array_append_new(list, write_scalar(key, member + a * size)) == 0) continue;
        json_decref(list);
        return NULL;
    }
    return list;
}

vxc_status vxc_keys_write(vxc_schema schema, const void *from, json_t *object) {
    for (const vxc_key *key = schema.keys; key->name; key++) {
        if (key->type == VXC_KEY_NESTED || !applies(schema, key)) continue;
        size_t count = count_of(key, schema.dims);
        const char *member = (const char *)from + key->offset,
                   *usual = (const char *)schema.defaults + key->offset;
        if (key->required || memcmp(member, usual, count * size_of(key->type)) != 0)
            VXC_TRY(vxc_json_put(object, key->name, write_member(key, count, member)));
    }
    return VXC_OK;
}

static vxc_status copy_scalar(const vxc_key *key, const char *from, char *to) {
    scalar value = {0};
    memcpy(&value, from, size_of(key->type));
    VXC_REQUIRE(key->type != VXC_KEY_CHOICE || key->choice(value.narrow), "%s is %d, no %s", key->name,
                value.narrow, key->enum_name);
    if (key->type == VXC_KEY_FLAG) value.narrow = value.narrow != 0;
    memcpy(to, &value, size_of(key->type));
    return VXC_OK;
}

vxc_status vxc_keys_copy(vxc_schema schema, const void *from, void *to) {
    for (const vxc_key *key = schema.keys; key->name; key++) {
        if (!applies(schema, key)) continue;
        for (size_t a = 0; a < count_of(key, schema.dims); a++) {
            size_t offset = key->offset + a * size_of(key->type);
            VXC_TRY(copy_scalar(key, (const char *)from + offset, (char *)to + offset));
        }
    }
    return VXC_OK;
}

static vxc_status read_choice(const vxc_key *key, const char *name, int32_t *out) {
    char known[512] = "";
    for (*out = 0; *out < VXC_CHOICE_LIMIT; ++*out) {
        const char *choice = key->choice(*out);
        if (!choice) continue;
        if (strcmp(name, choice) == 0) return VXC_OK;
        size_t used = strlen(known);
        (void)snprintf(known + used, sizeof known - used, "%s%s", used ? ", " : "", choice);
    }
    return VXC_FAIL(VXC_ERR_INVALID, "unknown %s \"%.64s\"; voxconv %s has %s", key->name, name,
                    vxc_version(), known);
}

static vxc_status read_scalar(const vxc_key *key, const json_t *json, char *member) {
    scalar value = {0};
    switch (key->type) {
    case VXC_KEY_TEXT:
    case VXC_KEY_CHOICE:
        value.text = json_string_value(json);
        VXC_REQUIRE(value.text, "\"%s\" must be a string", key->name);
        if (key->type == VXC_KEY_CHOICE) VXC_TRY(read_choice(key, value.text, &value.narrow));
        break;
    case VXC_KEY_FLAG:
        VXC_REQUIRE(json_is_boolean(json), "\"%s\" must be true or false", key->name);
        value.narrow = json_is_true(json);
        break;
    case VXC_KEY_INT32:
    case VXC_KEY_INT64:
        value.wide = json_integer_value(json);
        VXC_REQUIRE(json_is_integer(json) && value.wide >= INT32_MIN && value.wide <= INT32_MAX,
                    "\"%s\" must be a whole number that fits 32 bits", key->name);
        if (key->type == VXC_KEY_INT32) value.narrow = (int32_t)json_integer_value(json);
        break;
    case VXC_KEY_REAL:
    case VXC_KEY_BOUND:
        if (key->type == VXC_KEY_BOUND && json_is_null(json)) return VXC_OK;
        VXC_REQUIRE(json_is_number(json), "\"%s\" must be a number", key->name);
        value.real = json_number_value(json);
        break;
    case VXC_KEY_NESTED: break;
    }
    memcpy(member, &value, size_of(key->type));
    return VXC_OK;
}

vxc_status vxc_key_read(const vxc_key *key, int32_t dims, const json_t *value, void *member) {
    if (!key->per_axis) return read_scalar(key, value, member);
    bool listed = json_is_array(value);
    const size_t count = count_of(key, dims);
    VXC_REQUIRE(!listed || json_array_size(value) == count, "\"%s\" has %zu values for %zu %s", key->name,
                json_array_size(value), count, key->of ? key->of : "axes");
    for (size_t a = 0; a < count; a++)
        VXC_TRY(read_scalar(key, listed ? json_array_get(value, a) : value,
                            (char *)member + a * size_of(key->type)));
    return VXC_OK;
}

vxc_status vxc_keys_read(vxc_schema schema, json_t *object, void *to) {
    VXC_REQUIRE(json_is_object(object), "it must be a JSON object");
    for (const vxc_key *key = schema.keys; key->name; key++) {
        const json_t *value = json_object_get(object, key->name);
        if (value && key->type != VXC_KEY_NESTED)
            VXC_TRY(vxc_key_read(key, schema.dims, value, (char *)to + key->offset));
    }
    return VXC_OK;
}

vxc_status vxc_keys_check(vxc_schema schema, json_t *object) {
    /* Unknown keys come first, since a required key that is missing is often one of them, misspelt. */
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at)) {
        const vxc_key *key = schema.keys;
        while (key->name && strcmp(key->name, json_object_iter_key(at)) != 0) key++;
        VXC_REQUIRE(key->name, "unknown key \"%.64s\"", json_object_iter_key(at));
    }
    for (const vxc_key *key = schema.keys; key->name; key++) {
        bool present = json_object_get(object, key->name) != NULL;
        VXC_REQUIRE(!present || applies(schema, key), "\"%s\" does not apply here", key->name);
        VXC_REQUIRE(present || !key->required || !applies(schema, key), "\"%s\" is missing", key->name);
    }
    return VXC_OK;
}
