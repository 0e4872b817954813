/* vxc_cloud_read(): loads a file, tells its format, and hands it to that format's reader. */
#include "io/cloud/cloud.h"

#include <errno.h>
#include <locale.h>
#include <stdlib.h>
#include <unistd.h>

#include "io/input_file.h"
#include "io/printable.h"

enum { PROBE_BYTES = 4096 };

static const struct {
    const char *suffix;
    vxc_cloud_format format;
} suffixes[] = {{".bin", VXC_CLOUD_RAW},  {".raw", VXC_CLOUD_RAW},  {".ply", VXC_CLOUD_PLY},
                {".pcd", VXC_CLOUD_PCD},  {".las", VXC_CLOUD_LAS},  {".laz", VXC_CLOUD_LAS},
                {".npy", VXC_CLOUD_NPY},  {".xyz", VXC_CLOUD_TEXT}, {".pts", VXC_CLOUD_TEXT},
                {".csv", VXC_CLOUD_TEXT}, {".tsv", VXC_CLOUD_TEXT}, {".txt", VXC_CLOUD_TEXT},
                {".asc", VXC_CLOUD_TEXT}};

bool vxc_path_ends_with(const char *path, const char *suffix) {
    vxc_span name = vxc_span_of(path);
    return name.size >= strlen(suffix) &&
           vxc_span_is(vxc_span_after(name, name.size - strlen(suffix)), suffix);
}

static vxc_cloud_format format_by_contents(vxc_span head) {
    if (vxc_span_starts(head, vxc_span_of("LASF"))) return VXC_CLOUD_LAS;
    if (vxc_span_starts(head, vxc_span_of("\x93NUMPY"))) return VXC_CLOUD_NPY;
    if (vxc_span_starts(head, vxc_span_of("# .PCD"))) return VXC_CLOUD_PCD;
    bool has_fields = false;
    vxc_span line, word;
    for (int i = 0; vxc_next_line(&head, &line); i++) {
        if (!vxc_next_word(&line, &word) || word.data[0] == '#') continue;
        if (i == 0 && vxc_span_is(word, "ply") && !vxc_next_word(&line, &word)) return VXC_CLOUD_PLY;
        if (has_fields && vxc_span_is(word, "SIZE")) return VXC_CLOUD_PCD;
        has_fields = vxc_span_is(word, "FIELDS") || vxc_span_is(word, "COLUMNS");
        if (!has_fields && !vxc_span_is(word, "VERSION")) break;
    }
    return VXC_CLOUD_AUTO;
}

static bool could_be_text(vxc_span head) {
    if (vxc_span_starts(head, vxc_span_of("\xff\xfe")) || vxc_span_starts(head, vxc_span_of("\xfe\xff")))
        return true;
    for (size_t i = 0; i < head.size; i++)
        if ((unsigned char)head.data[i] < '\t') return false;
    return true;
}

static vxc_status detect_format(const vxc_cloud_file *file, vxc_span head, vxc_cloud_format *format) {
    *format = file->options.format;
    if (*format == VXC_CLOUD_RAW) return VXC_OK; /* raw numbers may begin like anything */
    VXC_TRY(vxc_refuse_foreign(file->path, head));
    if (*format == VXC_CLOUD_AUTO) *format = format_by_contents(head);
    for (size_t i = 0; *format == VXC_CLOUD_AUTO && i < sizeof suffixes / sizeof suffixes[0]; i++)
        if (vxc_path_ends_with(file->path, suffixes[i].suffix)) *format = suffixes[i].format;
    if (*format != VXC_CLOUD_AUTO) return VXC_OK;

    *format = could_be_text(head) ? VXC_CLOUD_TEXT : VXC_CLOUD_RAW;
    VXC_WELL_FORMED(*format == VXC_CLOUD_TEXT || file->options.raw_columns || file->options.columns,
                    "neither its first bytes nor its name are those of PLY, PCD, LAS, .npy, .bin or text; if "
                    "it is raw rows of numbers, state the columns with --columns");
    return VXC_OK;
}

vxc_status vxc_check_unended_header(const vxc_cloud_file *file) {
    VXC_ENSURE(!file->unread, VXC_ERR_UNSUPPORTED, "its header is longer than the limit of %zu bytes",
               file->bytes.size);
    return VXC_OK;
}

/* Reads up to `more` further bytes. `buffer` owns those of the file. */
static vxc_status load(int descriptor, size_t more, vxc_cloud_file *file, char **buffer) {
    size_t done = file->bytes.size, size = done + (more < file->unread ? more : file->unread);
    char *bytes = realloc(*buffer, size + 1);
    VXC_ENSURE(bytes, VXC_ERR_NO_MEMORY, "no memory for its %zu bytes", done + file->unread);
    *buffer = bytes;
    bytes[size] = '\0';
    file->bytes = (vxc_span){bytes, size};
    file->unread -= size - done;
    while (done < size) {
        ssize_t count = pread(descriptor, bytes + done, size - done, (off_t)done);
        if (count < 0 && errno == EINTR) continue;
        VXC_ENSURE(count >= 0, VXC_ERR_IO, "cannot read: %s", strerror(errno));
        VXC_ENSURE(count > 0, VXC_ERR_IO, "it shrank while it was read");
        done += (size_t)count;
    }
    return VXC_OK;
}

static vxc_status dispatch(const vxc_cloud_file *file, vxc_cloud *cloud) {
    switch (cloud->format) {
    case VXC_CLOUD_RAW: return vxc_read_raw(file, cloud);
    case VXC_CLOUD_PLY: return vxc_read_ply(file, cloud);
    case VXC_CLOUD_PCD: return vxc_read_pcd(file, cloud);
    case VXC_CLOUD_NPY: return vxc_read_npy(file, cloud);
    default: return vxc_read_text(file, cloud);
    }
}

/* The switch of locale is for this thread alone. */
static vxc_status parse(const vxc_cloud_file *file, vxc_cloud_format format, vxc_cloud **out) {
    vxc_cloud *cloud = *out = calloc(1, sizeof *cloud);
    VXC_REQUIRE_HOST_MEMORY(cloud);
    cloud->format = format;
    cloud->max_points = file->options.max_points;
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    VXC_REQUIRE_HOST_MEMORY(plain);
    locale_t callers = uselocale(plain);
    vxc_status status = dispatch(file, cloud);
    uselocale(callers);
    freelocale(plain);
    return status;
}

/* The caller frees *buffer and *cloud, after a failure too. */
static vxc_status read_file(int descriptor, size_t head_bytes, vxc_cloud_file *file, char **buffer,
                            vxc_cloud **cloud) {
    VXC_TRY(load(descriptor, head_bytes, file, buffer));
    vxc_span probe = {*buffer, file->bytes.size < PROBE_BYTES ? file->bytes.size : PROBE_BYTES};
    vxc_cloud_format format;
    VXC_TRY(detect_format(file, probe, &format));
    if (format == VXC_CLOUD_LAS) return vxc_read_las(file, cloud);
    while (file->unread) {
        VXC_TRY(parse(file, format, cloud));
        const size_t growth = (*cloud)->head_growth;
        const bool partly = growth > 1 && growth - 1 <= file->unread / file->bytes.size;
        vxc_cloud_release(*cloud);
        *cloud = NULL;
        VXC_TRY(load(descriptor, partly ? (growth - 1) * file->bytes.size : file->unread, file, buffer));
    }
    VXC_TRY(parse(file, format, cloud));
    return vxc_cloud_name_by_custom(*cloud);
}

static vxc_status check_arguments(const char *path, const vxc_cloud_options *given, vxc_cloud **out,
                                  vxc_cloud_options *options) {
    VXC_REQUIRE_ARG(out);
    *out = NULL;
    VXC_REQUIRE_ARG(path);
    VXC_TRY(vxc_read_struct("options", given, options));
    VXC_REQUIRE((unsigned)options->format <= VXC_CLOUD_TEXT, "options->format is %d, which is no format",
                (int)options->format);
    VXC_REQUIRE(options->raw_type == VXC_F32 || options->raw_type == VXC_F64 || options->raw_type == VXC_I32,
                "options->raw_type must be VXC_F32, VXC_F64 or VXC_I32");
    int64_t columns = options->raw_columns, named = vxc_count_names(options->columns);
    VXC_REQUIRE(columns == 0 || (columns >= 3 && columns <= VXC_MAX_COLUMNS),
                "options->raw_columns is %" PRId64 ", but must be 0 or from 3 to %d", columns,
                VXC_MAX_COLUMNS);
    VXC_REQUIRE(named == 0 || named >= 3, "options->columns must name x, y and z, separated by commas");
    VXC_REQUIRE(named == 0 || columns == 0 || named == columns,
                "options->raw_columns is %" PRId64 ", but options->columns names %" PRId64, columns, named);
    VXC_REQUIRE(options->max_points >= 0 && options->max_points <= VXC_MAX_ROWS,
                "options->max_points is %" PRId64 ", but must be from 0 to %d", options->max_points,
                VXC_MAX_ROWS);
    if (options->max_points == 0) options->max_points = VXC_MAX_ROWS;
    return VXC_OK;
}

vxc_status vxc_cloud_read_screened(const char *path, const vxc_cloud_options *options, size_t head_bytes,
                                   vxc_cloud **out) {
    vxc_cloud_file file = {.path = path, .options = VXC_CLOUD_OPTIONS_INIT};
    VXC_TRY(vxc_blame("vxc_cloud_read", check_arguments(path, options, out, &file.options)));
    int descriptor = -1;
    VXC_TRY(vxc_blame(path, vxc_open_regular(path, &descriptor, &file.unread)));
    char *buffer = NULL;
    vxc_cloud *cloud = NULL;
    vxc_status status = read_file(descriptor, head_bytes, &file, &buffer, &cloud);
    (void)close(descriptor);
    free(buffer);
    if (status == VXC_OK)
        *out = cloud;
    else
        vxc_cloud_release(cloud);
    return vxc_blame_file(path, status);
}

vxc_status vxc_cloud_read(const char *path, const vxc_cloud_options *options, vxc_cloud **out) {
    return vxc_cloud_read_screened(path, options, VXC_HEAD_BYTES, out);
}
