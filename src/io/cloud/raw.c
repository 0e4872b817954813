/* Rows of numbers with no header. Nothing in such a file tells its layout, so one that is not stated is found
 * from the values, and the file is refused unless just one fits. */
#include <math.h>

#include "io/cloud/raw_width.h"
#include "io/cloud/records.h"

enum { KITTI_COLUMNS = 4, NUSCENES_COLUMNS = 5, SAMPLED_VALUES = 4096, FEW_VALUES = 8 };

#define STATE_THE_TYPE "state the type and the columns, with --raw-type and --columns"

/* No measurement has such a value, but the bits of other types give them. The largest float is left out,
 * since it marks a missing point. */
static bool is_absurd(double value) {
    const double size = fabs(value);
    return (size > 0 && size < 1e-30) || (size > 1e19 && isfinite(size) && (size < 3.4e38 || size > 3.5e38));
}

static double absurd_share(vxc_span bytes, vxc_scalar type) {
    enum { RUN = 64 };
    const size_t values = bytes.size / type.size, step = (values / SAMPLED_VALUES + 1) * RUN;
    int seen = 0, absurd = 0;
    for (size_t start = 0; start < values; start += step)
        for (size_t i = start; i < values && i < start + RUN; i++, seen++)
            absurd += is_absurd(vxc_decode(type, bytes.data + i * type.size));
    return seen ? (double)absurd / seen : 0;
}

static bool is_text(vxc_span bytes) {
    for (size_t i = 0; i < bytes.size; i++)
        if (!bytes.data[i] || !strchr("0123456789+-.eExyzXYZ,; \t\r\n", bytes.data[i])) return false;
    return true;
}

/* Doubles of few digits, such as whole numbers, read as floats of which every other one is 0. */
static bool may_be_round_doubles(vxc_span bytes) {
    bool nonzero = false;
    for (size_t at = 0; at + 8 <= bytes.size; at += 8) {
        if (vxc_load_unsigned(bytes.data + at, 4, false)) return false;
        nonzero |= vxc_load_unsigned(bytes.data + at + 4, 4, false) != 0;
    }
    return nonzero;
}

/* float32 is also the default, so the caller may not have meant it. */
static vxc_status find_type(vxc_span bytes, vxc_scalar *type) {
    const vxc_scalar doubles = {'f', 8, false};
    if (bytes.size / type->size < FEW_VALUES) return VXC_OK;
    VXC_WELL_FORMED(!is_text(bytes), "it holds text, not raw numbers; state the format with --format text");
    if (type->kind == 'f' && type->size == 4 && bytes.size % 8 == 0 && absurd_share(bytes, doubles) == 0) {
        VXC_WELL_FORMED(!may_be_round_doubles(bytes),
                        "its values may be float32 or float64; state the type with --raw-type float64, or "
                        "the columns of float32 with --columns");
        if (absurd_share(bytes, *type) > 0.03) *type = doubles;
    }
    /* One column in four may be a packed colour. */
    VXC_WELL_FORMED(bytes.size / type->size == FEW_VALUES || absurd_share(bytes, *type) < 0.3,
                    "its values do not look like float%d; " STATE_THE_TYPE, 8 * type->size);
    return VXC_OK;
}

static vxc_status find_width(vxc_span bytes, vxc_scalar type, int64_t *columns) {
    if (bytes.size == 0) return VXC_OK;
    vxc_raw_widths widths;
    VXC_TRY(vxc_find_raw_widths(bytes, type, (int)*columns, &widths));
    VXC_WELL_FORMED(!widths.planar, "its values look like one whole column after another; transpose them, or "
                                    "else state the columns with --columns");
    *columns = widths.only ? widths.only : widths.period;
    if (widths.only) return VXC_OK;
    vxc_phrase choices = {""};
    for (int width = 3; width <= VXC_WIDEST_PERIOD; width++)
        if (widths.fits[width]) vxc_append(&choices, "%s--columns %d", *choices.text ? " or " : "", width);
    if (!*choices.text || bytes.size % type.size != 0) return VXC_OK; /* its size will be refused */
    return VXC_FAIL(VXC_ERR_FORMAT,
                    "%sits %zu values do not show how many make a point; state the columns with %s%s",
                    bytes.size / type.size % widths.period ? "it is truncated, or " : "",
                    bytes.size / type.size, type.size == 8 ? "--raw-type float64 and " : "", choices.text);
}

/* The octaves that the middle half of an axis's magnitudes spans. */
static int octaves_of(const vxc_cloud *cloud, int axis) {
    enum { OCTAVES = 256, SAMPLED_POINTS = 1024, FEW_POINTS = 64 };
    int histogram[OCTAVES] = {0}, count = 0, octaves = 0;
    for (int64_t point = 0; point < cloud->points; point += cloud->points / SAMPLED_POINTS + 1) {
        const float value = (float)cloud->values[3 * point + axis];
        if (isnormal(value)) histogram[ilogbf(value) + OCTAVES / 2]++, count++;
    }
    for (int i = 0, below = 0; i < OCTAVES; below += histogram[i++])
        octaves += 4 * below > count && 4 * below < 3 * count;
    return count < FEW_POINTS ? 0 : octaves;
}

/* Such as an intensity or a ring, which the bits of another type would not give. */
static bool has_small_whole_column(const vxc_cloud *cloud) {
    bool nonzero = false;
    for (int64_t point = 0; cloud->column_count > 3 && point < cloud->points; point++) {
        const double value = cloud->columns[3].values[point];
        if (value != floor(value) || fabs(value) > UINT16_MAX) return false;
        nonzero |= value != 0;
    }
    return nonzero;
}

static vxc_status check_positions(const vxc_cloud *cloud, vxc_scalar type, bool stated) {
    int64_t absurd = 0;
    for (int64_t i = 0; i < 3 * cloud->points; i++) absurd += is_absurd(cloud->values[i]);
    /* Lengths span two or three octaves. Pairs of float16 read as floats that span eight times as many. */
    int spread_axes = 0;
    const bool may_be_halves = !stated && type.size == 4 && !has_small_whole_column(cloud);
    for (int axis = 0; may_be_halves && axis < 3; axis++) spread_axes += octaves_of(cloud, axis) >= 7;
    VXC_WELL_FORMED(spread_axes < 2 && (cloud->points <= 2 || absurd <= 3 * cloud->points / 16),
                    "its positions do not look like float%d; " STATE_THE_TYPE, 8 * type.size);
    return VXC_OK;
}

vxc_status vxc_read_raw(const vxc_cloud_file *file, vxc_cloud *cloud) {
    const vxc_cloud_options *options = &file->options;
    vxc_scalar type = {options->raw_type == VXC_I32 ? 'i' : 'f', vxc_dtype_size(options->raw_type), false};
    const bool nuscenes = vxc_path_ends_with(file->path, ".pcd.bin");
    int64_t columns = options->raw_columns ? options->raw_columns : vxc_count_names(options->columns);
    vxc_status status = VXC_OK;
    const bool stated = columns != 0;
    if (!stated) {
        columns = nuscenes ? NUSCENES_COLUMNS : KITTI_COLUMNS;
        status = find_type(file->bytes, &type);
        if (status == VXC_OK) status = find_width(file->bytes, type, &columns);
    }
    const size_t row_size = (size_t)columns * type.size;
    /* Screening leaves a doubt or a wrong size to the whole file. */
    if (file->unread && status != VXC_ERR_NO_MEMORY)
        return vxc_cloud_check_limit(cloud, (file->bytes.size + file->unread) / row_size);
    VXC_TRY(status);
    VXC_WELL_FORMED(file->bytes.size % row_size == 0,
                    "its %zu bytes are not whole rows of %" PRId64
                    " columns of %d bytes; it is truncated, or else " STATE_THE_TYPE,
                    file->bytes.size, columns, type.size);
    VXC_TRY(vxc_add_matrix(cloud, options->columns, columns, type));
    if (cloud->custom && nuscenes && columns == NUSCENES_COLUMNS) cloud->custom = VXC_CUSTOM_NUSCENES;
    VXC_TRY(vxc_read_records(file, cloud, file->bytes, file->bytes.size / row_size, row_size));
    return check_positions(cloud, type, stated);
}
