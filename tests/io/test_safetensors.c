#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "support/recorded.h"

static void remove_file(void *path) { (void)remove(path); }

static const char *write_bytes(const void *bytes, size_t size) {
    char *path = (char *)text("%s/voxconv-XXXXXX", getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp");
    int descriptor = mkstemp(path);
    ck_assert_int_ge(descriptor, 0);
    defer(remove_file, path);
    ssize_t written = write(descriptor, bytes, size);
    close(descriptor);
    ck_assert_int_eq(written, size);
    return path;
}

/* In `header` a ' stands for a ". Byte i of the data is i. A `length` of 0 stands for the true one. */
static const char *write_file(const char *header, size_t data_bytes, uint64_t length) {
    size_t header_bytes = strlen(header), size = 0;
    unsigned char *bytes = scratch(8 + header_bytes + data_bytes);
    for (int i = 0; i < 8; i++) bytes[size++] = (unsigned char)((length ? length : header_bytes) >> 8 * i);
    for (const char *c = header; *c; c++) bytes[size++] = *c == '\'' ? '"' : *c;
    for (size_t i = 0; i < data_bytes; i++) bytes[size++] = (unsigned char)i;
    return write_bytes(bytes, size);
}

static vxc_safetensors *open_file(const char *path) {
    vxc_safetensors *file = NULL;
    OK(vxc_safetensors_open(path, &file));
    defer(close_safetensors, file);
    return file;
}

static void assert_refused(const char *path, vxc_status status, const char *words) {
    vxc_safetensors *file = scratch(1);
    REFUSED(status, words, vxc_safetensors_open(path, &file));
    ck_assert_ptr_null(file);
    ck_assert_ptr_nonnull(strstr(vxc_last_error(), path));
}

#define ENTRY(name, dtype, shape, offsets)                                                                   \
    "'" name "':{'dtype':'" dtype "','shape':[" shape "],'data_offsets':[" offsets "]}"

TEST(reads_unordered_unaligned_tensors, ON_CPU) {
    vxc_safetensors *file = open_file(
        write_file("{" ENTRY("matrix", "F32", "2,3", "11,35") "," ENTRY(
                       "scalar", "I64", "", "3,11") ","
                                                    "'__metadata__':{'op':'conv','\\u00e9':''}," ENTRY(
                                                        "empty", "F64", "4,0",
                                                        "3,3") "," ENTRY("bytes", "U8", "3", "0,3") "}   ",
                   35, 0));
    static const vxc_stored_tensor expected[] = {{"bytes", "U8", 1, NULL, 3, 3, 0},
                                                 {"empty", "F64", 2, NULL, 0, 0, 3},
                                                 {"scalar", "I64", 0, NULL, 1, 8, 3},
                                                 {"matrix", "F32", 2, NULL, 6, 24, 11}};
    size_t count = 0;
    const vxc_stored_tensor *tensors = vxc_safetensors_list(file, &count);
    ck_assert_uint_eq(count, COUNT(expected));
    for (size_t i = 0; i < count; i++) {
        ck_assert_ptr_eq(vxc_safetensors_find(file, expected[i].name), &tensors[i]);
        ck_assert_str_eq(tensors[i].dtype, expected[i].dtype);
        ck_assert_uint_eq(tensors[i].rank, expected[i].rank);
        ck_assert_int_eq(tensors[i].elements, expected[i].elements);
        unsigned char data[32] = {0};
        OK(vxc_safetensors_read(file, &tensors[i], data));
        for (int b = 0; b < COUNT(data); b++)
            ck_assert_int_eq(data[b], b < expected[i].bytes ? expected[i].offset + b : 0);
    }
    ck_assert(tensors[3].shape[0] == 2 && tensors[3].shape[1] == 3);
    ck_assert_str_eq(vxc_safetensors_metadata(file, "op"), "conv");
    ck_assert_str_eq(vxc_safetensors_metadata(file, "\xc3\xa9"), "");
    ck_assert_ptr_null(vxc_safetensors_metadata(file, "matrix"));
    ck_assert_ptr_null(vxc_safetensors_find(file, "__metadata__"));
}

TEST(reads_a_file_without_tensors, ON_CPU) {
    static const char *const headers[] = {"{}", "{'__metadata__':null}", "{'__metadata__':{}}"};
    for (int i = 0; i < COUNT(headers); i++) {
        vxc_safetensors *file = open_file(write_file(headers[i], 0, 0));
        size_t count = 1;
        vxc_safetensors_list(file, &count);
        ck_assert_uint_eq(count, 0);
        ck_assert_ptr_null(vxc_safetensors_metadata(file, "op"));
    }
}

TEST(knows_every_dtype, ON_CPU) {
    static const struct {
        const char *name;
        int bytes_for_8;
    } types[] = {{"F4", 4},   {"F6_E2M3", 6}, {"F6_E3M2", 6}, {"BOOL", 8},    {"U8", 8},
                 {"I8", 8},   {"F8_E5M2", 8}, {"F8_E4M3", 8}, {"F8_E8M0", 8}, {"I16", 16},
                 {"U16", 16}, {"F16", 16},    {"BF16", 16},   {"I32", 32},    {"U32", 32},
                 {"F32", 32}, {"I64", 64},    {"U64", 64},    {"F64", 64},    {"C64", 64}};
    for (int i = 0; i < COUNT(types); i++) {
        int bytes = types[i].bytes_for_8;
        const char *header = text("{" ENTRY("t", "%s", "8", "0,%d") "}", types[i].name, bytes);
        ck_assert_int_eq(vxc_safetensors_find(open_file(write_file(header, (size_t)bytes, 0)), "t")->bytes,
                         bytes);
    }
}

#define ONE(dtype, shape, offsets) "{" ENTRY("t", dtype, shape, offsets) "}"
#define TWO(name, first, second) "{" ENTRY("t", "U8", "4", first) "," ENTRY(name, "U8", "4", second) "}"

static const struct {
    const char *name, *header;
    size_t data_bytes;
    const char *words;
} malformed[] = {
    {"no_header", "", 0, "does not start"},
    {"list", "[]", 0, "does not start"},
    {"leading_space", " {}", 0, "does not start"},
    {"cut_json", "{'t':", 0, "not JSON"},
    {"after_json", "{}x", 0, "not JSON"},
    {"not_utf8", "{'\xff':1}", 0, "not JSON"},
    {"duplicate_tensor", TWO("t", "0,4", "4,8"), 8, "duplicate"},
    {"duplicate_field", "{'t':{'dtype':'U8','dtype':'I8'}}", 0, "duplicate"},
    {"metadata_list", "{'__metadata__':[]}", 0, "not an object"},
    {"metadata_number", "{'__metadata__':{'D':3}}", 0, "\"D\" is not a string"},
    {"entry_number", "{'t':1}", 0, "\"t\": its entry"},
    {"escape_in_name", "{'\\u001b[2J\\u009b':1}", 0, "\"?[2J??\": its entry"},
    {"cut_character", ONE("1234567890123456789012345678901\xc3\xa9", "", "0,0"), 0,
     "\"1234567890123456789012345678901?\""},
    {"no_dtype", "{'t':{}}", 0, "\"t\": dtype"},
    {"unknown_dtype", ONE("F31", "1", "0,4"), 4, "\"t\": unknown dtype \"F31\""},
    {"no_shape", "{'t':{'dtype':'U8'}}", 0, "\"t\": shape"},
    {"negative_axis", ONE("U8", "-2,-2", "0,4"), 4, "\"t\": shape[0]"},
    {"fractional_axis", ONE("U8", "2,2.0", "0,4"), 4, "\"t\": shape[1]"},
    {"axis_past_int64", ONE("U8", "18446744073709551620", "0,4"), 4, "too big"},
    {"elements_wrap", ONE("U8", "4294967296,4294967296", "0,0"), 0, "overflows"},
    {"bytes_wrap", ONE("F64", "2305843009213693952", "0,0"), 0, "overflows"},
    {"half_a_byte", ONE("F4", "3", "0,2"), 2, "whole bytes"},
    {"no_offsets", "{'t':{'dtype':'U8','shape':[0]}}", 0, "\"t\": data_offsets"},
    {"three_offsets", ONE("U8", "4", "0,4,4"), 4, "not a range"},
    {"negative_offset", ONE("U8", "4", "-4,0"), 4, "not a range"},
    {"reversed_offsets", ONE("U8", "4", "4,0"), 4, "not a range"},
    {"wrong_span", ONE("F32", "2", "0,4"), 4, "need 8"},
    {"past_the_end", ONE("F32", "2", "0,8"), 7, "\"t\": truncated"},
    {"leading_hole", ONE("U8", "4", "1,5"), 5, "\"t\": a hole"},
    {"hole", TWO("u", "0,4", "5,9"), 9, "\"u\": a hole"},
    {"overlap", TWO("u", "0,4", "3,7"), 7, "\"u\": it overlaps \"t\""},
    {"shared_bytes", TWO("u", "0,4", "0,4"), 4, "overlaps"},
    {"trailing_bytes", ONE("U8", "4", "0,4"), 6, "2 bytes follow"},
};

TEST_TABLE(refuses_malformed, ON_CPU, malformed) {
    assert_refused(write_file(malformed[item].header, malformed[item].data_bytes, 0), VXC_ERR_FORMAT,
                   malformed[item].words);
}

TEST(refuses_bad_lengths, ON_CPU) {
    assert_refused(write_bytes("", 0), VXC_ERR_FORMAT, "truncated");
    assert_refused(write_bytes("\2\0\0\0\0\0\0", 7), VXC_ERR_FORMAT, "truncated");
    assert_refused(write_file("{}", 0, 3), VXC_ERR_FORMAT, "does not fit");
    assert_refused(write_file("{}", 0, UINT64_MAX - 5), VXC_ERR_FORMAT, "does not fit");
    const char *sparse = write_file("{}", 0, 100000001);
    ck_assert_int_eq(truncate(sparse, 100000100), 0);
    assert_refused(sparse, VXC_ERR_FORMAT, "limit");
}

TEST(reports_unreadable_files, ON_CPU) {
    assert_refused(text("%s.missing", write_bytes("", 0)), VXC_ERR_IO, "cannot open");
    assert_refused(".", VXC_ERR_IO, "directory");
}

TEST(reports_a_file_cut_after_opening, ON_CPU) {
    enum { SIZE = 100000 };
    const char *path = write_file(ONE("U8", "100000", "0,100000"), SIZE, 0);
    vxc_safetensors *file = open_file(path);
    ck_assert_int_eq(truncate(path, SIZE / 2), 0);
    REFUSED(VXC_ERR_FORMAT, "\"t\": truncated",
            vxc_safetensors_read(file, vxc_safetensors_find(file, "t"), scratch(SIZE)));
}
