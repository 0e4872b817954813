/* The command line. */
#ifndef CLI_OPTIONS_H
#define CLI_OPTIONS_H

#include "report.h"

typedef enum command { COMMAND_NONE, COMMAND_INFO, COMMAND_INSPECT, COMMAND_RUN, COMMANDS } command;
typedef enum device_choice { DEVICE_AUTO, DEVICE_CPU, DEVICE_CUDA } device_choice;
typedef enum output_format {
    OUTPUT_PLY,
    OUTPUT_NPY,
    OUTPUT_LABEL,
    OUTPUT_JSON,
    OUTPUT_LAS,
    OUTPUT_LAZ,
    OUTPUT_FORMATS
} output_format;

/* The first is also the files' extensions. Both end with NULL. */
extern const char *const output_format_names[OUTPUT_FORMATS + 1];
extern const char *const command_names[COMMANDS + 1];

/* A FIELD=VALUE of --fill or --scale. */
typedef struct field_setting {
    const char *name; /* ends at the '=' */
    int name_length;
    bool fills;
    double value;
} field_setting;

typedef struct options {
    command command;
    bool help, version, json;
    const char **files;
    int file_count;
    vxc_cloud_options reader;
    double voxel_size; /* 0 if not given */

    const char *output;
    output_format format; /* OUTPUT_FORMATS if not given */
    bool features, png, confidence, dry_run;
    const char *class_codes; /* with commas between them; NULL for the model's */
    int64_t tile_points;     /* 0 if not given */
    int64_t part, parts;     /* of a survey, from 1; both 0 if not given */
    const char *png_path;
    device_choice device;
    vxc_dtype precision;
    const char *selected; /* the model's output; NULL for its first */
    const char *axes;     /* with commas between them; NULL for the model's */
    const char *unit;     /* NULL if not given */
    double metres;        /* in that unit; 0 for the model's */
    bool mean_origin;
    double origin[3];
    field_setting *settings;
    int setting_count;
} options;

/* Sets `json` even if it fails, and leaves something for options_free() either way. */
vxc_status options_parse(int argc, char **argv, options *out);
void options_free(options *o);

/* The value of the last --fill or --scale of that field, or NULL. The second says whether it has either. */
const double *find_setting(const options *o, bool fills, const char *name);
bool is_set(const options *o, const char *name);

bool is_setting_for(const field_setting *setting, const char *name);

/* Whether `text` is exactly `count` finite numbers with commas between them. */
bool parse_numbers(const char *text, double *values, int count);

static inline bool is_las(output_format format) { return format == OUTPUT_LAS || format == OUTPUT_LAZ; }

const char *precision_name(vxc_dtype dtype);

/* Whether a path ends in a dot and `extension`, in either case. */
bool has_extension(const char *path, const char *extension);

#endif
