#include "io/las_files.h"

#include <string.h>

/* From the specification's tables; a place of 0 means that the format lacks the field. */
static const struct {
    int size, time_at, colour_at, nir_at, wave_at;
} formats[POINT_FORMATS] = {{20, 0, 0, 0, 0},    {28, 20, 0, 0, 0},   {26, 0, 20, 0, 0},   {34, 20, 28, 0, 0},
                            {57, 20, 0, 0, 28},  {63, 20, 28, 0, 34}, {30, 22, 0, 0, 0},   {36, 22, 30, 0, 0},
                            {38, 22, 30, 36, 0}, {59, 22, 0, 0, 30},  {67, 22, 30, 36, 38}};

static void put_point(draft *file, int format, int point, int extra) {
    size_t at = file->size;
    file->size += formats[format].size + extra;
    for (int axis = 0; axis < 3; axis++) put_at(file, at + 4 * axis, "i4", point ? INT32_MIN : 1001 + axis);
    put_at(file, at + 12, "u2", 65535 - point);
    put_at(file, at + 14, "u1", format < 6 ? 2 | 5 << 3 : 2 | 5 << 4);
    put_at(file, at + 15, "u1", format < 6 ? 17 | point << 7 : point << 2);
    put_at(file, at + 16, "i1", format < 6 ? -30 : 17);
    put_at(file, at + 18, "i2", format < 6 ? 77 : -5000);
    if (format >= 6) put_at(file, at + 20, "u2", 77);
    if (formats[format].time_at) put_at(file, at + formats[format].time_at, "f8", 1e9 + 0.125 * point);
    for (int i = 0; i < 3 && formats[format].colour_at; i++)
        put_at(file, at + formats[format].colour_at + 2 * i, "u2", 40000 + 10 * i + point);
    if (formats[format].nir_at) put_at(file, at + formats[format].nir_at, "u2", 900 + point);
    if (formats[format].wave_at) put_at(file, at + formats[format].wave_at + 25, "f4", 0.5 + point);
    for (int i = 0; i < extra; i++) put_at(file, at + formats[format].size + i, "u1", 10 * point + i);
}

/* Nine bytes: two opaque, a scaled int16, a triple of bytes, and two that are not described. */
static void put_descriptions(draft *file, bool extended) {
    static const struct {
        const char *name;
        int type, options;
    } extras[] = {{"opaque", 0, 2}, {"amplitude", 4, 8 | 16}, {"triple", 21, 0}};
    memcpy(file->bytes + file->size + 2, "LASF_Spec", 10);
    put_at(file, file->size + 18, "u2", 4);
    put_at(file, file->size + 20, "u2", 192 * COUNT(extras));
    file->size += extended ? 60 : 54;
    for (int i = 0; i < COUNT(extras); i++, file->size += 192) {
        put_at(file, file->size + 2, "u1", extras[i].type);
        put_at(file, file->size + 3, "u1", extras[i].options);
        memcpy(file->bytes + file->size + 4, extras[i].name, strlen(extras[i].name) + 1);
        put_at(file, file->size + 112, "f8", 0.5);
        put_at(file, file->size + 136, "f8", -1);
    }
}

draft *survey(int minor, int format, int extras, int points) {
    draft *file = new_draft("cloud.las");
    put_text(file, "LASF");
    file->size = minor == 4 ? 375 : minor == 3 ? 235 : 227;
    put_at(file, 24, "u2", 1 | minor << 8);
    put_at(file, 94, "u2", file->size);
    put_at(file, 100, "u4", extras == IN_VLR ? 2 : 1);
    put_at(file, 104, "u1", format);
    put_at(file, 105, "u2", formats[format].size + (extras ? 9 : 0));
    if (format < 6) put_at(file, 107, "u4", points);
    if (minor == 4) put_at(file, 247, "u8", points);
    for (int axis = 0; axis < 3; axis++) {
        put_at(file, 131 + 8 * axis, "f8", 0.001 * (1 << axis));
        put_at(file, 155 + 8 * axis, "f8", 4e6 * axis);
    }
    put_at(file, file->size + 20, "u2", 3); /* a VLR of no interest */
    file->size += 54 + 3;
    if (extras == IN_VLR) put_descriptions(file, false);
    if (minor == 0) put(file, "u2", 0xCCDD);
    put_at(file, 96, "u4", file->size);
    for (int point = 0; point < points; point++) put_point(file, format, point, extras ? 9 : 0);
    if (extras == IN_EVLR) {
        put_at(file, 235, "u8", file->size);
        put_at(file, 243, "u4", 1);
        put_descriptions(file, true);
    }
    return file;
}

void assert_survey(const vxc_cloud *cloud, int format) {
    ASSERT_FIELD(cloud, "x", 1001 * 0.001, INT32_MIN * 0.001);
    ASSERT_FIELD(cloud, "y", 1002 * 0.002 + 4e6, INT32_MIN * 0.002 + 4e6);
    ASSERT_FIELD(cloud, "z", 1003 * 0.004 + 8e6, INT32_MIN * 0.004 + 8e6);
    ASSERT_FIELD(cloud, "intensity", 65535, 65534);
    ASSERT_FIELD(cloud, "return_number", 2, 2);
    ASSERT_FIELD(cloud, "number_of_returns", 5, 5);
    ASSERT_FIELD(cloud, "classification", 17, 17);
    ASSERT_FIELD(cloud, "withheld", 0, 1);
    ASSERT_FIELD(cloud, "scan_angle", -30, -30);
    ASSERT_FIELD(cloud, "point_source_id", 77, 77);
    if (formats[format].time_at) ASSERT_FIELD(cloud, "gps_time", 1e9, 1e9 + 0.125);
    if (formats[format].nir_at) ASSERT_FIELD(cloud, "nir", 900, 901);
    if (formats[format].wave_at) ASSERT_FIELD(cloud, "z_t", 0.5, 1.5);
    if (!formats[format].colour_at) {
        REFUSED(VXC_ERR_INVALID, "red", vxc_cloud_field(cloud, "red", &(vxc_tensor){0}));
        return;
    }
    ASSERT_FIELD(cloud, "red", 40000, 40001);
    ASSERT_FIELD(cloud, "green", 40010, 40011);
    ASSERT_FIELD(cloud, "blue", 40020, 40021);
}
