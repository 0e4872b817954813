/* Moves the members of a struct to and from a JSON object, by one table that serves both directions. */
#ifndef VXC_NET_MODEL_KEYS_H
#define VXC_NET_MODEL_KEYS_H

#include "net/model/model.h"

typedef enum vxc_key_type {
    VXC_KEY_TEXT,   /* const char *, which points into the JSON */
    VXC_KEY_CHOICE, /* an enum, by name */
    VXC_KEY_FLAG,   /* int32_t, as true or false */
    VXC_KEY_INT32,
    VXC_KEY_INT64,
    VXC_KEY_REAL,  /* double */
    VXC_KEY_BOUND, /* double; null stands for the default, which is infinite */
    VXC_KEY_NESTED /* the caller reads and writes it */
} vxc_key_type;

/* The values of an enum that a key can have are below this. They may have gaps, and any order. */
enum { VXC_CHOICE_LIMIT = 256 };

typedef struct vxc_key {
    const char *name; /* NULL ends a table */
    vxc_key_type type;
    size_t offset;
    unsigned needs; /* bits of the schema's `uses` without which the key does not apply */
    bool required;  /* where it applies; any other key is left out when it has its default */
    bool per_axis;  /* an array; in JSON a list, or one value for every axis */
    int32_t length; /* of such an array, if it is not the schema's `dims` */
    const char *of; /* what it has a value for, if not "axes"; for messages */
    const char *(*choice)(int value); /* the name of an enum's value, or NULL if it has no such value */
    const char *enum_name;            /* for messages */
} vxc_key;

typedef struct vxc_schema {
    const vxc_key *keys;
    const void *defaults;
    int32_t dims;
    unsigned uses;
} vxc_schema;

/* Takes over `value`. NULL for it, or for `object`, means that memory ran out. */
vxc_status vxc_json_put(json_t *object, const char *key, json_t *value);

vxc_status vxc_keys_write(vxc_schema schema, const void *from, json_t *object);

/* Copies the members whose keys apply, except nested ones, and refuses a value that its enum lacks. */
vxc_status vxc_keys_copy(vxc_schema schema, const void *from, void *to);

/* Reads the keys that are there over what `to` has. */
vxc_status vxc_keys_read(vxc_schema schema, json_t *object, void *to);

/* Refuses a key that is unknown, that does not apply, or that is required and missing. */
vxc_status vxc_keys_check(vxc_schema schema, json_t *object);

/* Reads one value, or one for each axis, into `member`. */
vxc_status vxc_key_read(const vxc_key *key, int32_t dims, const json_t *value, void *member);

#endif
