/* Every limit on point-cloud files, passed by a little and by a lot, and the screening of large files. */
#include <stdlib.h>
#include <string.h>

#include "io/capped.h"
#include "io/cloud/cloud.h"

#define OVER (((int64_t)1 << 30) + 1)
#define GIGABYTES(count) ((int64_t)(count) << 30)

static const vxc_cloud_options *options;

static vxc_status read_cloud(const char *path) {
    vxc_cloud *cloud = NULL;
    return vxc_cloud_read(path, options, &cloud);
}

static const char *sparse(const draft *start, int64_t zeros) {
    large_file file = begin_large(start->name);
    (void)fwrite(start->bytes, 1, start->size, file.stream);
    return end_large(file, zeros);
}

#define PLY(format)                                                                                          \
    "ply\nformat " format " 1.0\nelement vertex %" PRId64                                                    \
    "\nproperty float x\nproperty float y\nproperty float z\n"
#define PCD(size) "FIELDS x y z\nSIZE " size " " size " " size "\nTYPE I I I\nPOINTS %" PRId64 "\n"

enum { RAW, PLY_BINARY, PLY_ASCII, PCD_BINARY, PCD_ASCII, PCD_COMPRESSED, LAS, NPY, NPY_FORTRAN };

static const struct {
    const char *name;
    int64_t point_size;
} kinds[] = {{"raw.bin", 16},    {"binary.ply", 12}, {"ascii.ply", 6},
             {"binary.pcd", 12}, {"ascii.pcd", 6},   {"compressed.pcd", 1},
             {"cloud.las", 20},  {"c.npy", 12},      {"fortran.npy", 12}};

static void put_las_header(draft *file, int64_t points) {
    put_text(file, "LASF");
    file->size = 375;
    put_at(file, 24, "u2", 0x0401);
    put_at(file, 94, "u2", 375);
    put_at(file, 96, "u4", 375);
    put_at(file, 105, "u2", 20);
    for (int axis = 0; axis < 3; axis++) put_at(file, 131 + 8 * axis, "f8", 0.01);
    put_at(file, 247, "u8", (double)points);
}

static void put_npy_header(draft *file, const char *order, int64_t points, int64_t columns) {
    const char *header =
        text("{'descr':'<f4','fortran_order':%s,'shape':(%" PRId64 ",%" PRId64 ")}", order, points, columns);
    put_bytes(file, "\x93NUMPY\1", 8);
    put(file, "u2", (double)strlen(header));
    put_text(file, "%s", header);
}

static draft *header_of(int kind, int64_t points) {
    draft *file = new_draft(kinds[kind].name);
    if (kind == PLY_BINARY) put_text(file, PLY("binary_little_endian") "end_header\n", points);
    if (kind == PLY_ASCII) put_text(file, PLY("ascii") "end_header\n", points);
    if (kind == PCD_BINARY) put_text(file, PCD("4") "DATA binary\n", points);
    if (kind == PCD_ASCII) put_text(file, PCD("4") "DATA ascii\n", points);
    if (kind == LAS) put_las_header(file, points);
    if (kind >= NPY) put_npy_header(file, kind == NPY ? "False" : "True", points, 3);
    if (kind == PCD_COMPRESSED) {
        put_text(file, PCD("1") "DATA binary_compressed\n", points);
        put(file, "u4", (double)points);
        put(file, "u4", 3.0 * (double)points);
    }
    return file;
}

static void assert_cloud_refused(const char *path, const vxc_cloud_options *given, vxc_status status,
                                 const char *words) {
    options = given;
    assert_quickly_refused(read_cloud, path, status, words);
}

TEST_TABLE(too_many_points, ON_CPU, kinds) {
    const int64_t size = kinds[item].point_size;
    const char *path = sparse(header_of(item, OVER), OVER * size);
    assert_cloud_refused(path, NULL, VXC_ERR_RANGE, "1073741825 points, but max_points is 1073741824");
    path = sparse(header_of(item, OVER - 1), (OVER - 1) * size);
    assert_cloud_refused(path, CLOUD_OPTIONS(.max_points = 1000), VXC_ERR_RANGE, "max_points is 1000");
    assert_cloud_refused(path, NULL, VXC_ERR_NO_MEMORY, "no memory");
}

TEST_EACH(counts_that_the_file_cannot_hold, ON_CPU, COUNT(kinds) - 1, kinds[item + 1].name) {
    const int kind = item + 1;
    assert_cloud_refused(sparse(header_of(kind, OVER - 1), 100), NULL, VXC_ERR_FORMAT, "truncated");
    assert_cloud_refused(sparse(header_of(kind, OVER - 1), OVER - 2), NULL, VXC_ERR_FORMAT, "truncated");
    assert_cloud_refused(sparse(header_of(kind, (int64_t)1 << 50), GIGABYTES(2)), NULL, VXC_ERR_FORMAT, NULL);
}

static const struct {
    const char *name, *row;
    int limit;
} long_texts[] = {{"within_the_sample", "1 2 3\n", 1},
                  {"within_the_head", "1 2 3\n", 1000},
                  {"past_the_head", "1.500000 2.500000 3.500000\n", 500000}};

TEST_TABLE(more_rows_of_text_than_max_points, ON_CPU, long_texts) {
    const int limit = long_texts[item].limit;
    large_file file = begin_large("cloud.xyz");
    put_repeated(file, long_texts[item].row, 1000000);
    const char *path = end_large(file, GIGABYTES(20));
    assert_cloud_refused(
        path, CLOUD_OPTIONS(.max_points = limit), VXC_ERR_RANGE,
        text("line %d: it has %d points so far, but max_points is %d", limit + 1, limit + 1, limit));
    assert_cloud_refused(path, NULL, VXC_ERR_NO_MEMORY, "no memory");
}

static const struct {
    const char *name, *piece;
    int padding, pieces, limit;
    vxc_status status;
    const char *words;
} odd_starts[] = {
    {"comments", "# a remark, and no point", 2000, 2500, 1000, VXC_ERR_RANGE, "line 3501: it has 1001"},
    {"long_rows", "1.5 2.5 3.5", 3000, 1400, 100000, VXC_ERR_RANGE, "line 100001: it has 100001"},
    {"short_row", "1.5 2.5 3.5\n1.5 2.5", 0, 1, 1000, VXC_ERR_FORMAT, "line 2: \"1.5 2.5\" has 2 columns"},
    {"wrong_header", "x y z a b", 0, 1, 1000, VXC_ERR_FORMAT, "has 5 names"}};

TEST_TABLE(the_start_of_a_huge_text_does_not_make_it_load_whole, ON_CPU, odd_starts) {
    large_file file = begin_large("cloud.xyz");
    for (int i = 0; i < odd_starts[item].pieces; i++)
        (void)fprintf(file.stream, "%s%*s\n", odd_starts[item].piece, odd_starts[item].padding, "");
    put_repeated(file, "1.5 2.5 3.5\n", 1000000);
    assert_cloud_refused(end_large(file, GIGABYTES(20)), CLOUD_OPTIONS(.max_points = odd_starts[item].limit),
                         odd_starts[item].status, odd_starts[item].words);
}

/* 12 MB that do unpack to a gigabyte, and to eight as doubles. */
TEST(compression_bomb, ON_CPU) {
    enum { MATCHES = 4000000, POINTS = 1 + MATCHES * 88 };
    draft *start = new_draft("bomb.pcd");
    put_text(start, PCD("1") "DATA binary_compressed\n", (int64_t)POINTS);
    put(start, "u4", 4 + 3.0 * MATCHES);
    put(start, "u4", 3.0 * POINTS);
    put_text(start, "\2xyz");
    large_file file = begin_large(start->name);
    (void)fwrite(start->bytes, 1, start->size, file.stream);
    put_repeated(file, "\xE0\xFF\2", MATCHES);
    const char *path = end_large(file, 0);
    assert_cloud_refused(path, CLOUD_OPTIONS(.max_points = POINTS - 1), VXC_ERR_RANGE, "max_points");
    assert_cloud_refused(path, NULL, VXC_ERR_NO_MEMORY, "no memory for 352000001 points");
}

#define FLOATS "ply\nformat ascii 1.0\nelement vertex 1\n"
#define NPY_2 "\x93NUMPY\2\1\1\1\1\1" /* with a header of 16,843,009 bytes */

/* Each is `start`, `count` times `piece`, `end`, and 20 GB of zeros. */
static const struct {
    const char *name, *start, *piece;
    int count;
    const char *end;
    vxc_status status;
    const char *words;
} shapes[] = {{"wide.ply", FLOATS, "property float a\n", 4097, "end_header\n", VXC_ERR_UNSUPPORTED,
               "more than 4096 properties"},
              {"wide.pcd", "POINTS 1\nFIELDS", " a", 4097, "\nDATA binary\n", VXC_ERR_UNSUPPORTED,
               "more than 4096 fields"},
              {"count.pcd", "POINTS 1\nFIELDS x y z a\nCOUNT 1 1 1 2147483647\nDATA binary\n", "", 0, "",
               VXC_ERR_UNSUPPORTED, "more than 4096 columns"},
              {"one_line.csv", "", "1,", 3000000, "", VXC_ERR_UNSUPPORTED, "more than 256 columns"},
              {"endless.ply", FLOATS, "comment\n", 1000000, "end_header\n", VXC_ERR_UNSUPPORTED,
               "header is longer than the limit of 4194304 bytes"},
              {"endless.pcd", "", "#\n", 3000000, "", VXC_ERR_UNSUPPORTED, "header is longer than the limit"},
              {"endless.npy", NPY_2, "", 0, "", VXC_ERR_UNSUPPORTED, "header is longer than the limit"},
              {"hollow.ply", "ply\nformat ascii 1.0\nelement vertex 9999999999\nend_header\n", "", 0, "",
               VXC_ERR_FORMAT, "no properties"},
              {"hollow.pcd", "FIELDS x y z\nCOUNT 0 0 0\nPOINTS 9999999999\nDATA binary\n", "", 0, "",
               VXC_ERR_FORMAT, "no values"},
              {"zeros.ply", "", "", 0, "", VXC_ERR_FORMAT, "not a PLY file"},
              {"zeros.las", "", "", 0, "", VXC_ERR_FORMAT, "not a LAS file"},
              {"zeros.npy", "", "", 0, "", VXC_ERR_FORMAT, "not an .npy file"},
              {"zeros.txt", "", "", 0, "", VXC_ERR_FORMAT, "NUL"},
              {"utf16.txt", "\xFF\xFE", "", 0, "", VXC_ERR_FORMAT, "NUL"},
              {"archive.gz", "\x1f\x8b\x08", "", 0, "", VXC_ERR_UNSUPPORTED, "gunzip"}};

TEST_TABLE(huge_file, ON_CPU, shapes) {
    large_file file = begin_large(shapes[item].name);
    put_repeated(file, shapes[item].start, 1);
    put_repeated(file, shapes[item].piece, shapes[item].count);
    put_repeated(file, shapes[item].end, 1);
    assert_cloud_refused(end_large(file, GIGABYTES(20)), NULL, shapes[item].status, shapes[item].words);
}

TEST(huge_file_of_too_many_columns, ON_CPU) {
    draft *array = new_draft("wide.npy");
    put_npy_header(array, "False", 1 << 20, 4097);
    const char *path = sparse(array, (int64_t)4097 * 4 << 20);
    assert_cloud_refused(path, NULL, VXC_ERR_UNSUPPORTED, "more than 4096 columns");
    assert_cloud_refused(path, CLOUD_OPTIONS(.format = VXC_CLOUD_RAW, .raw_columns = 4097), VXC_ERR_INVALID,
                         "4096");

    large_file rows = begin_large("wide.csv");
    for (int row = 0; row < 5000; row++) {
        put_repeated(rows, "1.5,", 256);
        put_repeated(rows, "1.5\n", 1);
    }
    assert_cloud_refused(end_large(rows, GIGABYTES(20)), NULL, VXC_ERR_UNSUPPORTED, "more than 256 columns");
}

TEST(huge_laz_file, ON_CPU) {
    draft *file = header_of(LAS, 1000);
    put_at(file, 104, "u1", 128);
    assert_cloud_refused(sparse(file, GIGABYTES(20)), NULL, VXC_ERR_FORMAT, "how it is compressed");
}

static void release(void *cloud) { vxc_cloud_release(cloud); }

static void assert_read_with_any_head(const draft *file, size_t shortest, double last_z) {
    const char *path = save(file);
    for (size_t head = shortest; head <= file->size; head++) {
        note(NOTE_CASE, "%s with a head of %zu bytes", file->name, head);
        size_t mark = scope_mark();
        vxc_cloud *cloud = NULL;
        OK(vxc_cloud_read_screened(path, NULL, head, &cloud));
        defer(release, cloud);
        ASSERT_FIELD(cloud, "z", last_z, last_z);
        unwind(mark);
    }
}

TEST(screening_passes_a_good_file_wherever_its_head_ends, ON_CPU) {
    for (int kind = 0; kind < COUNT(kinds); kind++) {
        draft *file = header_of(kind, 2);
        const size_t header_size = file->size;
        if (kind == PCD_COMPRESSED) put_at(file, header_size - 8, "u4", 7);
        if (kind == PCD_COMPRESSED) put(file, "u1", 5);
        if (kind == PLY_ASCII || kind == PCD_ASCII)
            put_text(file, "1 2 -3e1\n4 5 -3e1\n");
        else
            file->size += kind == PCD_COMPRESSED ? 6 : 2 * kinds[kind].point_size;
        assert_read_with_any_head(file, header_size + 1, kind == PLY_ASCII || kind == PCD_ASCII ? -30 : 0);
    }
    draft *wide = new_draft("utf16.csv");
    put(wide, "u2", 0xFEFF);
    for (const char *c = "1,2,3,*+\n4,5,3,*+\n"; *c; c++)
        put(wide, "u2", *c == '*' ? 0xD83D : *c == '+' ? 0xDE00 : *c);
    assert_read_with_any_head(wide, 2, 3);
}

/* The rows grow longer, which spoils the first forecast, and each has a quoted line break to cut at. */
TEST(screening_holds_text_to_exactly_max_points, ON_CPU) {
    enum { SHORT_ROWS = 1100, ROWS = SHORT_ROWS + 100 };
    large_file file = begin_large("cloud.csv");
    put_repeated(file, "x,y,z,note\r\n", 1);
    put_repeated(file, "1.5,2,3,\"a\r\nb\"\r\n", SHORT_ROWS);
    put_repeated(file, text("1.5,2,3,\"a\r\nb%300s\"\r\n", ""), ROWS - SHORT_ROWS);
    const char *path = end_large(file, 0);
    for (size_t head = 1; head < 60000; head += 1 + head / 20) {
        note(NOTE_CASE, "a head of %zu bytes", head);
        size_t mark = scope_mark();
        vxc_cloud *cloud = NULL;
        REFUSED(VXC_ERR_RANGE, "1200 points so far",
                vxc_cloud_read_screened(path, CLOUD_OPTIONS(.max_points = ROWS - 1), head, &cloud));
        OK(vxc_cloud_read_screened(path, CLOUD_OPTIONS(.max_points = ROWS), head, &cloud));
        defer(release, cloud);
        ck_assert_int_eq(vxc_cloud_positions(cloud).rows, ROWS);
        unwind(mark);
    }
}

/* Each file is read whole only for what its end holds. */
static const struct {
    const char *name, *row, *end;
} late_ends[] = {{"quoted_lines", "1.5 2.5 3.5 a\n", "1.5 2.5 3.5 see,\"a\nb c d\ne f g\nh\"\n"},
                 {"decimal_mark", "1,5,2,5,3,5\n", "1.5,5,2,5,3,5\n"}};

TEST_TABLE(screening_leaves_to_the_end_what_it_may_change, ON_CPU, late_ends) {
    enum { ROWS = 1100 };
    large_file file = begin_large("cloud.txt");
    put_repeated(file, late_ends[item].row, ROWS - 1);
    const size_t start = (size_t)ftello(file.stream) - 20;
    put_repeated(file, late_ends[item].end, 1);
    const size_t size = (size_t)ftello(file.stream);
    const char *path = end_large(file, 0);
    for (size_t head = start; head <= size; head++) {
        note(NOTE_CASE, "a head of %zu bytes", head);
        vxc_cloud *cloud = NULL;
        OK(vxc_cloud_read_screened(path, CLOUD_OPTIONS(.max_points = ROWS), head, &cloud));
        defer(release, cloud);
        ck_assert_int_eq(vxc_cloud_positions(cloud).rows, ROWS);
    }
}
