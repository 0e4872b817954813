/* Reads tiny-cuda-nn's JSON. As there, names ignore case, and keys that mean nothing here are ignored. */
#ifndef VXC_FIELDS_COMMON_CONFIG_H
#define VXC_FIELDS_COMMON_CONFIG_H

#include "core/status.h"
#include "io/json.h"

enum { VXC_MAX_FIELD_WIDTH = 1 << 14, VXC_MAX_FIELD_PARAMETERS = 1 << 30 };

/* The text must be an object. It may have comments and a byte order mark. */
vxc_status vxc_config_parse(const char *what, const char *text, json_t **out);

/* Each leaves *value alone if the key is absent, as all are in a NULL object. The bounds are inclusive. */
vxc_status vxc_config_real(const json_t *object, const char *key, double least, double most, double *value);
vxc_status vxc_config_count(const json_t *object, const char *key, int32_t least, int32_t most,
                            int32_t *value);
vxc_status vxc_config_flag(const json_t *object, const char *key, bool *value);
vxc_status vxc_config_object(const json_t *object, const char *key, const json_t **value);

/* `names` ends with NULL. */
vxc_status vxc_config_choice(const json_t *object, const char *key, const char *const *names, int32_t *value);

/* The list under "nested", which must hold one object or more. */
vxc_status vxc_config_nested_list(const json_t *object, const json_t **list);

#endif
