/* A cloud's points as rows of the values that a model needs: x, y and z after --origin, the unit and --scale;
 * the point's number in its file; and each other field that is one of the model's features or axes. */
#ifndef CLI_ROWS_H
#define CLI_ROWS_H

#include "source.h"

#define HEIGHT_FIELD "height_above_ground"

enum { NUMBER_COLUMN = 3, FIRST_FIELD_COLUMN };

typedef struct point_rows {
    double *values; /* [count, width] */
    int64_t count, width;
} point_rows;

/* How a source's positions become the model's: (p - origin) * scale. */
typedef struct placement {
    double origin[3], scale[3];
    vxc_dtype position_type; /* of the source */
    bool has_unit;           /* the source states it */
} placement;

/* 0 to 2 for x, y and z, and -1 for any other field. */
int axis_of(const char *name);

/* The features are inputs 0 to F - 1, and the axes follow. */
const char *input_name(const vxc_model_input *input, int64_t index);
bool is_height(const vxc_model_input *input, const char *name);

/* Whether the field has a column after the first four. Those are in the order of the inputs. */
bool has_own_column(const vxc_model_input *input, const char *name);
int64_t row_width(const vxc_model_input *input);

double scale_of(const options *o, const char *name);

/* Refuses a --scale of a field that the model does not use, which is most likely misspelt, and a --unit that
 * cannot be converted. */
vxc_status check_settings(const options *o, const vxc_model_input *input);

/* Refuses a source that lacks a field, or whose unit cannot be converted. */
vxc_status place_source(const options *o, const vxc_model_input *input, const source *s, const double *origin,
                        placement *out);

/* The caller frees out->values, after a failure too. Withheld points and noise get NaN for x, and are
 * counted. */
vxc_status rows_read(const options *o, const vxc_model_input *input, const source *s, const placement *place,
                     const batch *b, point_rows *out, int64_t *withheld);

#endif
