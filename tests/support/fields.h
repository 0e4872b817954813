/* Small fields that between them take every path of voxconv_fields. */
#ifndef VOXCONV_TESTS_FIELDS_H
#define VOXCONV_TESTS_FIELDS_H

#include <voxconv/fields.h>

typedef struct sample_field {
    int64_t inputs, outputs;
    const char *encoding, *network;
} sample_field;

/* All are smooth, so rounding moves their gradients little. */
typedef enum sample_field_kind {
    GRID_FIELD,
    FUSED_FIELD,
    WIDE_FIELD,
    COMPOSITE_FIELD,
    RESIDUAL_FIELD,
    SAMPLE_FIELDS
} sample_field_kind;
extern const sample_field sample_fields[SAMPLE_FIELDS];

/* For 2 inputs and 3 outputs. It has two matrices of 512 parameters, and then a table of 32. The result is
 * scratch. */
const char *trainer_config(const char *loss, const char *optimizer);
enum { TRAINER_PARAMETERS = 1056 };

/* Every kind of optimizer at once. */
extern const char every_optimizer[];

/* For defer(). */
void release_field(void *field);
void release_trainer(void *trainer);

vxc_field_info field_info(const vxc_field *field);

#endif
