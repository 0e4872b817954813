/* The fields of a point record. */
#include <math.h>
#include <stdlib.h>

#include "io/las/las.h"

enum { EXTRA_SCALES_AT = 112, EXTRA_OFFSETS_AT = 136, HAS_SCALE = 8, HAS_OFFSET = 16 };
enum {
    ALL = VXC_LAS_ALL,
    LEGACY = VXC_LAS_LEGACY,
    MODERN = VXC_LAS_MODERN,
    TIME = VXC_LAS_TIME,
    RGB = VXC_LAS_RGB,
    NIR = VXC_LAS_NIR,
    WAVE = VXC_LAS_WAVE
};

static const int formats[] = {LEGACY,
                              LEGACY | TIME,
                              LEGACY | RGB,
                              LEGACY | TIME | RGB,
                              LEGACY | TIME | WAVE,
                              LEGACY | TIME | RGB | WAVE,
                              MODERN | TIME,
                              MODERN | TIME | RGB,
                              MODERN | TIME | RGB | NIR,
                              MODERN | TIME | WAVE,
                              MODERN | TIME | RGB | NIR | WAVE};

static const struct {
    const char *name;
    int group;
    char kind;
    int bits;
    double scale;
} fields[] = {{"intensity", ALL, 'u', 16, 0},
              {"return_number", LEGACY, 'u', 3, 0},
              {"number_of_returns", LEGACY, 'u', 3, 0},
              {"scan_direction_flag", LEGACY, 'u', 1, 0},
              {"edge_of_flight_line", LEGACY, 'u', 1, 0},
              {"classification", LEGACY, 'u', 5, 0},
              {"return_number", MODERN, 'u', 4, 0},
              {"number_of_returns", MODERN, 'u', 4, 0},
              {"synthetic", ALL, 'u', 1, 0},
              {"key_point", ALL, 'u', 1, 0},
              {"withheld", ALL, 'u', 1, 0},
              {"overlap", MODERN, 'u', 1, 0},
              {"scanner_channel", MODERN, 'u', 2, 0},
              {"scan_direction_flag", MODERN, 'u', 1, 0},
              {"edge_of_flight_line", MODERN, 'u', 1, 0},
              {"classification", MODERN, 'u', 8, 0},
              {"scan_angle", LEGACY, 'i', 8, 0},
              {"user_data", ALL, 'u', 8, 0},
              {"scan_angle", MODERN, 'i', 16, 0.006},
              {"point_source_id", ALL, 'u', 16, 0},
              {"gps_time", TIME, 'f', 64, 0},
              {"red", RGB, 'u', 16, 0},
              {"green", RGB, 'u', 16, 0},
              {"blue", RGB, 'u', 16, 0},
              {"nir", NIR, 'u', 16, 0},
              {"wavepacket_index", WAVE, 'u', 8, 0},
              {"wavepacket_offset", WAVE, 'u', 64, 0},
              {"wavepacket_size", WAVE, 'u', 32, 0},
              {"return_point_wave_location", WAVE, 'f', 32, 0},
              {"x_t", WAVE, 'f', 32, 0},
              {"y_t", WAVE, 'f', 32, 0},
              {"z_t", WAVE, 'f', 32, 0}};

int vxc_las_groups(int format) { return formats[format]; }

/* Sets `size` to the bytes that the format's own fields take. */
static vxc_status add_standard_fields(vxc_span bytes, int format, vxc_cloud *cloud, size_t *size) {
    size_t bit = 0;
    for (int axis = 0; axis < 3; axis++, bit += 32) {
        vxc_source source = {.type = {'i', 4, false},
                             .offset = bit / 8,
                             .scale = vxc_las_double(bytes, VXC_LAS_SCALES_AT + 8 * axis),
                             .bias = vxc_las_double(bytes, VXC_LAS_OFFSETS_AT + 8 * axis)};
        VXC_WELL_FORMED(isfinite(source.scale) && source.scale != 0 && isfinite(source.bias),
                        "%c has the scale %g and the offset %g", "xyz"[axis], source.scale, source.bias);
        VXC_TRY(vxc_add_stored(cloud, (vxc_span){&"xyz"[axis], 1}, 1, source));
    }
    for (size_t i = 0; i < sizeof fields / sizeof fields[0]; i++) {
        if (!(fields[i].group & (formats[format] | ALL))) continue;
        vxc_source source = {.type = {fields[i].kind, (fields[i].bits + 7) / 8, false},
                             .offset = bit / 8,
                             .shift = bit % 8,
                             .bits = fields[i].bits % 8,
                             .scale = fields[i].scale};
        VXC_TRY(vxc_add_stored(cloud, vxc_span_of(fields[i].name), 1, source));
        bit += fields[i].bits;
    }
    *size = bit / 8;
    return VXC_OK;
}

/* Types 1 to 10 are single numbers, 11 to 30 pairs and triples of them, and 0 is as many opaque bytes as
 * the options say. */
static vxc_status add_extra_field(vxc_span description, vxc_cloud *cloud, size_t *offset) {
    static const char kinds[] = "uiuiuiuiff";
    static const uint8_t sizes[] = {1, 1, 2, 2, 4, 4, 8, 8, 4, 8};
    uint64_t code = vxc_las_integer(description, VXC_EXTRA_TYPE_AT, 1);
    uint64_t options = vxc_las_integer(description, VXC_EXTRA_OPTIONS_AT, 1);
    vxc_span name = {description.data + VXC_EXTRA_NAME_AT, strnlen(description.data + VXC_EXTRA_NAME_AT, 32)};
    if (code == 0) {
        *offset += options;
        return VXC_OK;
    }
    VXC_WELL_FORMED(code <= 30, "extra field \"%s\" has the unknown type %" PRIu64,
                    vxc_span_excerpt(name).text, code);
    uint64_t count = (code - 1) / 10 + 1;
    vxc_source first = {.type = {kinds[(code - 1) % 10], sizes[(code - 1) % 10], false}, .offset = *offset};
    VXC_TRY(vxc_add_stored(cloud, vxc_span_trim(name), count, first));
    for (uint64_t i = 0; i < count; i++) {
        vxc_source *source = &cloud->columns[cloud->column_count - count + i].source;
        source->scale = options & HAS_SCALE ? vxc_las_double(description, EXTRA_SCALES_AT + 8 * i) : 1;
        source->bias = options & HAS_OFFSET ? vxc_las_double(description, EXTRA_OFFSETS_AT + 8 * i) : 0;
    }
    *offset += count * first.type.size;
    return VXC_OK;
}

vxc_status vxc_las_declare_fields(vxc_las *las) {
    const size_t record_size = (size_t)las->info.record_size;
    vxc_cloud *cloud = las->fields = calloc(1, sizeof *cloud);
    VXC_REQUIRE_HOST_MEMORY(cloud);
    cloud->format = VXC_CLOUD_LAS;
    VXC_TRY(add_standard_fields(las->head, las->info.point_format, cloud, &las->standard_size));
    VXC_WELL_FORMED(record_size >= las->standard_size,
                    "point format %d needs records of %zu bytes, but they have %zu", las->info.point_format,
                    las->standard_size, record_size);
    las->described_size = las->standard_size;
    /* Tools that drop the extra bytes often leave their description behind. */
    if (record_size > las->standard_size)
        VXC_TRY(vxc_las_load_record(las, "LASF_Spec", VXC_EXTRA_BYTES_ID, &las->extras));
    las->extras.size -= las->extras.size % VXC_EXTRA_SIZE;
    for (size_t at = 0; at < las->extras.size; at += VXC_EXTRA_SIZE)
        VXC_TRY(add_extra_field(vxc_span_after(las->extras, at), cloud, &las->described_size));
    VXC_WELL_FORMED(las->described_size <= record_size,
                    "the extra fields need records of %zu bytes, but they have %zu", las->described_size,
                    record_size);
    return VXC_OK;
}
