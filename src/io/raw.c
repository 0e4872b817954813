/* Rows of numbers with no header. Nothing in such a file tells its layout, so one that is only assumed is
 * checked against the data. */
#include <math.h>

#include "io/records.h"

enum {
    KITTI_COLUMNS = 4,
    NUSCENES_COLUMNS = 5,
    MAX_GUESS = 16,
    MIN_VALUES = 96, /* fewer say too little about their layout */
    RUNS = 16,       /* the sample is this many runs of values, spread over the file */
    RUN_VALUES = 1024,
    OCTAVES = 32,
    CLASSES = 2 * OCTAVES + 1
};

typedef struct sample {
    int count;
    int absurd; /* values that no measurement has, but the bits of other types give */
    size_t hop; /* values from the start of one run to the next */
    uint8_t classes[RUNS * RUN_VALUES];
} sample;

/* By sign and power of two. */
static uint8_t class_of(double value) {
    if (value == 0 || !isfinite(value)) return 2 * OCTAVES;
    return (uint8_t)(fmin(fmax(ilogb(value) + 8, 0), OCTAVES - 1) + (value < 0 ? OCTAVES : 0));
}

static void take_sample(vxc_span bytes, vxc_scalar type, sample *taken) {
    size_t values = bytes.size / type.size;
    taken->hop = values / RUNS > RUN_VALUES ? values / RUNS : RUN_VALUES;
    for (int i = 0; i < RUNS * RUN_VALUES; i++) {
        size_t index = i / RUN_VALUES * taken->hop + i % RUN_VALUES;
        if (index >= values) break;
        double value = vxc_decode(type, bytes.data + index * type.size);
        taken->absurd += isfinite(value) && value != 0 && (fabs(value) < 1e-18 || fabs(value) > 1e18);
        taken->classes[taken->count++] = class_of(value);
    }
}

/* The bits that a value's class takes to describe, given its column, with the cost of each column's
 * histogram. A wrong count mixes unlike columns, and so takes more. */
static double bits_per_value(const sample *taken, int columns) {
    int histograms[MAX_GUESS][CLASSES] = {{0}};
    for (int i = 0; i < taken->count; i++)
        histograms[(i / RUN_VALUES * taken->hop + i % RUN_VALUES) % columns][taken->classes[i]]++;
    double bits = 0, rows = (double)taken->count / columns;
    for (int column = 0; column < columns; column++)
        for (int i = 0; i < CLASSES; i++)
            if (histograms[column][i])
                bits += histograms[column][i] * log2(rows / histograms[column][i]) + log2(rows) / 2;
    return bits / taken->count;
}

/* `assumed`, unless another count that divides the file fits the data plainly better. */
static int likely_columns(const sample *taken, size_t values, int assumed) {
    int best = assumed;
    double assumed_bits = bits_per_value(taken, assumed), best_bits = assumed_bits;
    for (int columns = 3; columns <= MAX_GUESS; columns++) {
        if (values % columns != 0) continue;
        /* Interleaved beams and regular grids repeat every few points, which favours a multiple. */
        bool multiple = columns % best == 0;
        if (columns % assumed == 0 && columns > 2 * assumed) continue;
        double bits = bits_per_value(taken, columns);
        if (bits < best_bits - (multiple ? 0.5 : 0) && bits < assumed_bits - 0.15) {
            best = columns;
            best_bits = bits;
        }
    }
    return best;
}

static bool is_text(vxc_span bytes) {
    for (size_t i = 0; i < bytes.size; i++)
        if (!bytes.data[i] || !strchr("0123456789+-.eExyzXYZ,; \t\r\n", bytes.data[i])) return false;
    return true;
}

static vxc_status check_assumption(vxc_span bytes, vxc_scalar type, int assumed) {
    size_t values = bytes.size / type.size;
    VXC_WELL_FORMED(values < 8 || !is_text(bytes),
                    "it holds text, not raw numbers; state the format as text");
    if (values < MIN_VALUES) return VXC_OK;
    sample taken = {0};
    take_sample(bytes, type, &taken);
    VXC_WELL_FORMED(taken.absurd <= taken.count / 10,
                    "its values do not look like float%d; state the type and the columns", 8 * type.size);
    int likely = likely_columns(&taken, values, assumed);
    VXC_WELL_FORMED(
        likely == assumed,
        "its values look like rows of %d columns, not the %d that its name implies; state the columns",
        likely, assumed);
    return VXC_OK;
}

vxc_status vxc_read_raw(const vxc_cloud_file *file, vxc_cloud *cloud) {
    const vxc_cloud_options *options = &file->options;
    vxc_scalar type = {options->raw_type == VXC_I32 ? 'i' : 'f', vxc_dtype_size(options->raw_type), false};
    bool nuscenes = vxc_path_ends_with(file->path, ".pcd.bin");
    const char *names = options->columns;
    int64_t columns = options->raw_columns ? options->raw_columns : vxc_count_names(names);
    if (columns == 0) {
        columns = nuscenes ? NUSCENES_COLUMNS : KITTI_COLUMNS;
        if (!file->unread) VXC_TRY(check_assumption(file->bytes, type, (int)columns));
    }
    if (!names && nuscenes && columns == NUSCENES_COLUMNS) names = "x,y,z,intensity,ring";

    size_t row_size = (size_t)columns * type.size;
    /* Screening leaves a wrong size to the whole file, whose values may tell the right columns. */
    if (file->unread) return vxc_cloud_check_limit(cloud, (file->bytes.size + file->unread) / row_size);
    VXC_WELL_FORMED(file->bytes.size % row_size == 0,
                    "its %zu bytes are not whole rows of %" PRId64
                    " columns of %d bytes; it is truncated, or else state the columns and the type",
                    file->bytes.size, columns, type.size);
    VXC_TRY(vxc_add_matrix(cloud, names, columns, type));
    return vxc_read_records(file, cloud, file->bytes, file->bytes.size / row_size, row_size);
}
