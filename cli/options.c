/* getopt_long() is not used: it accepts abbreviations, which any later flag could break. */
#include "options.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

const char *const output_format_names[OUTPUT_FORMATS + 1] = {"ply", "npy", "label", "json",
                                                             "las", "laz", NULL};
const char *const command_names[COMMANDS + 1] = {"", "info", "inspect", "run", NULL};
static const char *const precision_names[] = {"fp32", "fp16", "bf16", NULL};
static const vxc_dtype precisions[] = {VXC_F32, VXC_F16, VXC_BF16};
static const char *const unit_names[] = {"model", "m", "cm", "mm", "km", "ft", "us-ft", "in", NULL};
static const double unit_metres[] = {0, 1, 0.01, 0.001, 1000, 0.3048, 1200.0 / 3937, 0.0254};

typedef enum flag_id {
    HELP,
    VERSION,
    JSON,
    FEATURES,
    PNG,
    FORMAT,
    COLUMNS,
    RAW_TYPE,
    VOXEL_SIZE,
    OUTPUT,
    OUTPUT_FORMAT,
    DEVICE,
    PRECISION,
    SELECT,
    AXES,
    UNIT,
    ORIGIN,
    FILL,
    SCALE,
    CLASS_CODES,
    CONFIDENCE,
    TILE_POINTS,
    PART,
    DRY_RUN,
    FLAGS
} flag_id;

enum { ANY = (1 << COMMANDS) - 1, INSPECT = 1 << COMMAND_INSPECT, RUN = 1 << COMMAND_RUN };

static const struct flag {
    const char *name, *short_name;
    int commands;
    bool has_value;
    const char *const *choices;
} flags[FLAGS] = {
    [HELP] = {"--help", "-h", ANY, false, NULL},
    [VERSION] = {"--version", NULL, ANY, false, NULL},
    [JSON] = {"--json", NULL, ANY, false, NULL},
    [FEATURES] = {"--features", NULL, RUN, false, NULL},
    [PNG] = {"--png", NULL, RUN, false, NULL},
    [FORMAT] = {"--format", NULL, INSPECT | RUN, true,
                (const char *const[]){"auto", "raw", "ply", "pcd", "las", "npy", "text", NULL}},
    [COLUMNS] = {"--columns", NULL, INSPECT | RUN, true, NULL},
    [RAW_TYPE] = {"--raw-type", NULL, INSPECT | RUN, true,
                  (const char *const[]){"float32", "float64", "int32", NULL}},
    [VOXEL_SIZE] = {"--voxel-size", NULL, INSPECT, true, NULL},
    [OUTPUT] = {"--output", "-o", RUN, true, NULL},
    [OUTPUT_FORMAT] = {"--output-format", NULL, RUN, true, output_format_names},
    [DEVICE] = {"--device", NULL, RUN, true, (const char *const[]){"auto", "cpu", "cuda", NULL}},
    [PRECISION] = {"--precision", NULL, RUN, true, precision_names},
    [SELECT] = {"--select", NULL, RUN, true, NULL},
    [AXES] = {"--axes", NULL, RUN, true, NULL},
    [UNIT] = {"--unit", NULL, RUN, true, unit_names},
    [ORIGIN] = {"--origin", NULL, RUN, true, NULL},
    [FILL] = {"--fill", NULL, RUN, true, NULL},
    [SCALE] = {"--scale", NULL, RUN, true, NULL},
    [CLASS_CODES] = {"--class-codes", NULL, RUN, true, NULL},
    [CONFIDENCE] = {"--confidence", NULL, RUN, false, NULL},
    [TILE_POINTS] = {"--tile-points", NULL, RUN, true, NULL},
    [PART] = {"--part", NULL, RUN, true, NULL},
    [DRY_RUN] = {"--dry-run", NULL, RUN, false, NULL},
};

bool is_setting_for(const field_setting *setting, const char *name) {
    return strncmp(setting->name, name, (size_t)setting->name_length) == 0 && !name[setting->name_length];
}

const double *find_setting(const options *o, bool fills, const char *name) {
    for (int i = o->setting_count - 1; i >= 0; i--)
        if (o->settings[i].fills == fills && is_setting_for(&o->settings[i], name))
            return &o->settings[i].value;
    return NULL;
}

bool is_set(const options *o, const char *name) {
    return find_setting(o, false, name) || find_setting(o, true, name);
}

const char *precision_name(vxc_dtype dtype) {
    int i = COUNT(precisions) - 1;
    while (i && precisions[i] != dtype) i--;
    return precision_names[i];
}

bool has_extension(const char *path, const char *extension) {
    const char *dot = strrchr(path, '.');
    return dot && strcasecmp(dot + 1, extension) == 0;
}

static vxc_status choose(const char *what, const char *const *choices, const char *value, int *index) {
    char list[128] = "";
    for (*index = 0; choices[*index]; ++*index) {
        if (strcmp(choices[*index], value) == 0) return VXC_OK;
        size_t used = strlen(list);
        snprintf(list + used, sizeof list - used, "%s%s", used ? ", " : "", choices[*index]);
    }
    return FAIL(VXC_ERR_INVALID, "%s is '%s', which is not one of %s", what, value, list);
}

bool parse_numbers(const char *text, double *values, int count) {
    for (int i = 0; i < count; i++) {
        char *end = NULL;
        values[i] = strtod(text, &end);
        if (end == text || !isfinite(values[i]) || *end != (i + 1 < count ? ',' : '\0')) return false;
        text = end + 1;
    }
    return true;
}

static vxc_status set_columns(vxc_cloud_options *reader, const char *value) {
    double count = 0;
    bool counted = parse_numbers(value, &count, 1);
    bool named = strchr(value, ',') != strrchr(value, ',');
    REQUIRE(counted ? count >= 3 && count <= INT32_MAX && count == floor(count) : named,
            "--columns is '%s'; give a count of 3 or more, or names such as x,y,z,intensity", value);
    reader->columns = counted ? NULL : value;
    reader->raw_columns = counted ? (int64_t)count : 0;
    return VXC_OK;
}

static vxc_status add_setting(options *o, flag_id id, const char *value) {
    const char *equals = strrchr(value, '=');
    double number = 0;
    REQUIRE(equals && equals != value && parse_numbers(equals + 1, &number, 1),
            "%s is '%s'; give a field and a number, such as intensity=0.5", flags[id].name, value);
    o->settings[o->setting_count++] = (field_setting){value, (int)(equals - value), id == FILL, number};
    return VXC_OK;
}

/* Whether `text` starts with a whole number from 1 to VXC_MAX_ROWS, which `ending` follows. */
static bool parse_count(const char *text, char ending, int64_t *count) {
    char *end = NULL;
    const double value = strtod(text, &end);
    if (*end != ending || !(value >= 1 && value <= VXC_MAX_ROWS) || value != floor(value)) return false;
    *count = (int64_t)value;
    return true;
}

static vxc_status apply_value(options *o, flag_id id, const char *value) {
    static const vxc_dtype raw_types[] = {VXC_F32, VXC_F64, VXC_I32};
    int choice = 0;
    if (flags[id].choices) TRY(choose(flags[id].name, flags[id].choices, value, &choice));
    switch (id) {
    case FORMAT: o->reader.format = (vxc_cloud_format)choice; break;
    case COLUMNS: return set_columns(&o->reader, value);
    case RAW_TYPE: o->reader.raw_type = raw_types[choice]; break;
    case OUTPUT: o->output = value; break;
    case OUTPUT_FORMAT: o->format = (output_format)choice; break;
    case DEVICE: o->device = (device_choice)choice; break;
    case PRECISION: o->precision = precisions[choice]; break;
    case SELECT: o->selected = value; break;
    case AXES: o->axes = value; break;
    case UNIT: o->unit = value, o->metres = unit_metres[choice]; break;
    case CLASS_CODES: o->class_codes = value; break;
    case TILE_POINTS:
        REQUIRE(parse_count(value, '\0', &o->tile_points),
                "--tile-points is '%s', which is not a count from 1 to 2^30", value);
        break;
    case PART:
        REQUIRE(parse_count(value, '/', &o->part) && parse_count(strchr(value, '/') + 1, '\0', &o->parts) &&
                    o->part <= o->parts,
                "--part is '%s'; give one of 1/N to N/N", value);
        break;
    case VOXEL_SIZE:
        REQUIRE(parse_numbers(value, &o->voxel_size, 1) && o->voxel_size > 0,
                "--voxel-size is '%s', which is not a positive number", value);
        break;
    case ORIGIN:
        o->mean_origin = strcmp(value, "mean") == 0;
        REQUIRE(o->mean_origin || parse_numbers(value, o->origin, 3), "--origin is '%s'; give X,Y,Z or mean",
                value);
        break;
    default: return add_setting(o, id, value);
    }
    return VXC_OK;
}

static bool spells(const char *word, size_t length, const char *name) {
    return name && strlen(name) == length && strncmp(word, name, length) == 0;
}

/* Reads the flag at **next, and moves past it and its value. The words end with NULL. */
static vxc_status parse_flag(options *o, char ***next, bool *seen) {
    const char *word = *(*next)++, *following = **next;
    size_t length = strcspn(word, "=");
    int id = 0;
    while (id < FLAGS && !spells(word, length, flags[id].name) && !spells(word, length, flags[id].short_name))
        id++;
    REQUIRE(id < FLAGS, "there is no option %.*s", (int)length, word);
    seen[id] = true;

    const char *value = word[length] ? word + length + 1 : NULL;
    bool takes_following = following && (id == PNG ? has_extension(following, "png") : flags[id].has_value) &&
                           strncmp(following, "--", 2) != 0;
    if (!value && takes_following) value = *(*next)++;
    if (flags[id].has_value) {
        REQUIRE(value && value[0], "%s needs a value", flags[id].name);
        return apply_value(o, (flag_id)id, value);
    }
    if (id == PNG) {
        REQUIRE(!value || has_extension(value, "png"), "--png is '%s', which does not end in .png", value);
        o->png_path = value;
    } else {
        REQUIRE(!value, "%s takes no value", flags[id].name);
    }
    return VXC_OK;
}

static vxc_status parse_word(options *o, const char *word) {
    if (o->command != COMMAND_NONE) {
        o->files[o->file_count++] = word;
        return VXC_OK;
    }
    int index = 0;
    TRY(choose("the command", command_names + 1, word, &index));
    o->command = (command)(index + 1);
    return VXC_OK;
}

static vxc_status check_command(const options *o, const bool *seen) {
    REQUIRE(o->command != COMMAND_NONE, "give a command: info, inspect or run");
    for (int id = 0; id < FLAGS; id++)
        REQUIRE(!seen[id] || flags[id].commands >> o->command & 1, "%s has no option %s",
                command_names[o->command], flags[id].name);
    REQUIRE(o->command != COMMAND_INFO || o->file_count == 0, "info takes no file");
    REQUIRE(o->command != COMMAND_INSPECT || o->file_count == 1, "inspect takes one file, not %d",
            o->file_count);
    REQUIRE(o->command != COMMAND_RUN || o->file_count >= 2, "run takes a model, then one cloud or more");
    return VXC_OK;
}

vxc_status options_parse(int argc, char **argv, options *out) {
    *out = (options){.reader = VXC_CLOUD_OPTIONS_INIT, .format = OUTPUT_FORMATS, .precision = VXC_F32};
    for (int i = 1; i < argc && strcmp(argv[i], "--") != 0; i++)
        out->json |= strcmp(argv[i], flags[JSON].name) == 0;
    out->files = calloc((size_t)argc + 1, sizeof *out->files);
    out->settings = calloc((size_t)argc + 1, sizeof *out->settings);
    REQUIRE_MEMORY(out->files && out->settings);

    bool seen[FLAGS] = {false}, only_files = false;
    for (char **next = argv + (argc > 0); *next;) {
        if (only_files || (*next)[0] != '-') {
            TRY(parse_word(out, *next++));
        } else if (strcmp(*next, "--") == 0) {
            only_files = true;
            next++;
        } else {
            TRY(parse_flag(out, &next, seen));
        }
    }
    out->help = seen[HELP];
    out->version = seen[VERSION];
    out->features = seen[FEATURES];
    out->png = seen[PNG];
    out->confidence = seen[CONFIDENCE];
    out->dry_run = seen[DRY_RUN];
    return out->help || out->version ? VXC_OK : check_command(out, seen);
}

void options_free(options *o) {
    free(o->files);
    free(o->settings);
}
