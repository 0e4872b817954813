/* Every limit on model files, passed by a little and by a lot, in files that are too large to load. */
#include <string.h>
#include <sys/stat.h>

#include "io/capped.h"
#include "support/model_files.h"

/* In the graph a ' stands for a quote, which is escaped in the file. */
#define START "{'version':1,'input':{'grid':{'size':1},'features':['x'"
#define NODES START "]},'nodes':["
#define NODE(keys) "{'name':'n','input':'input'," keys "}"
#define RELU NODE("'op':'activation','activation':'relu'")
#define POOL(kernel) NODE("'op':'pool','reduction':'max','kernel':{" kernel "}")
#define GRAPH(node) NODES node "]}"

typedef struct oversize {
    const char *name, *words;
    const char *start, *piece; /* of the graph; a # in the piece stands for its number */
    int64_t count;
    const char *end;
    int64_t tensors, columns; /* small tensors; the columns of a tensor "w" of one row */
    int64_t name_bytes;       /* of a further tensor */
} oversize;

static const oversize models[] = {
    {"nodes", "at most 4096 nodes", .start = NODES, RELU ",", 4096, RELU "]}"},
    {"many_nodes", "at most 4096 nodes", .start = NODES, RELU ",", 59000, RELU "]}"},
    {"tensors", "at most 16384 tensors", .start = GRAPH(RELU), .tensors = 16384},
    {"many_tensors", "at most 16384 tensors", .start = GRAPH(RELU), .tensors = 42000},
    {"elements", "more than 1073741824 elements", .start = GRAPH(RELU), .columns = (1 << 30) + 1},
    {"features", "65537 features are more than the limit of 65536", .start = START, ",'x'", 65536,
     "]},'nodes':[]}"},
    {"classes", "limit of 65536", .start = NODES "],'classes':['a'", ",'a'", 299000, "]}"},
    {"channels", "65537 channels", .start = GRAPH(NODE("'op':'linear','weights':'w'")), .columns = 65537},
    {"many_channels", "1073741824 channels", .start = GRAPH(NODE("'op':'linear','weights':'w'")),
     .columns = 1 << 30},
    {"box", "32768", .start = GRAPH(POOL("'size':[32769,1,1]"))},
    {"huge_box", "32768", .start = GRAPH(POOL("'size':2147483647"))},
    {"huge_cross", "32768", .start = GRAPH(POOL("'region':'cross','size':2147483647"))},
    {"offsets", "32768",
     .start = NODES "{'name':'n','input':'input','op':'conv','kernel':{'region':'list','offsets':[",
     "[#,0,0],", 32768, "[0,1,0]]}}]}"},
    {"all_offsets",
     "nodes[512]: node \"512\": the model's kernels have more than the limit of 16777216 offsets",
     .start = NODES,
     "{'name':'#','input':'input','op':'pool','reduction':'max','kernel':{'region':'cross','size':10923}},",
     4095, RELU "]}"},
    {"node_name", "longer than 255 bytes", .start = NODES "{'input':'input','op':'instance_norm','name':'",
     "n", 100000, "'}]}"},
    {"tensor_name", "longer than 255 bytes", .start = GRAPH(RELU), .name_bytes = 256},
    {"long_tensor_name", "longer than 255 bytes", .start = GRAPH(RELU), .name_bytes = 100000},
    {"header_bytes", "over the limit of 8388608", .start = GRAPH(RELU), .name_bytes = 8388608},
    {"header_values", "JSON values, over the limit of 300000", .start = GRAPH(RELU), .tensors = 43000},
    {"graph_values", "JSON values, over the limit of 300000", .start = NODES, "{},", 2700000, "{}]}"},
    {"most_values", "at most 4096 nodes", .start = NODES, "{},", 149000, "{}]}"},
    {"nesting", "depth", .start = NODES, "[", 290000, ""}};

static void put_graph(large_file file, const char *part, int64_t number) {
    for (; part && *part; part++) {
        if (*part == '\'') (void)fputc('\\', file.stream);
        if (*part == '#')
            (void)fprintf(file.stream, "%" PRId64, number);
        else
            (void)fputc(*part == '\'' ? '"' : *part, file.stream);
    }
}

/* Follows the start of the tensor's name. */
static void put_entry(large_file file, int64_t columns, int64_t *end) {
    (void)fprintf(file.stream,
                  "\":{\"dtype\":\"F32\",\"shape\":[%" PRId64 "],\"data_offsets\":[%" PRId64 ",%" PRId64 "]}",
                  columns, *end, *end + 4 * columns);
    *end += 4 * columns;
}

/* Its first tensor takes 2 GB, and is within the limits. */
static const char *write_model(const oversize *model) {
    large_file file = begin_large("model.safetensors");
    put_repeated(file, "12345678{\"__metadata__\":{\"voxconv.model\":\"", 1);
    put_graph(file, model->start, 0);
    for (int64_t i = 0; i < model->count; i++) put_graph(file, model->piece, i);
    put_graph(file, model->end, 0);
    int64_t data_bytes = 0;
    put_repeated(file, "\"},\"first", 1);
    put_entry(file, 1 << 29, &data_bytes);
    for (int64_t i = 0; i < model->tensors; i++) {
        (void)fprintf(file.stream, ",\"%" PRId64, i);
        put_entry(file, 1, &data_bytes);
    }
    if (model->columns || model->name_bytes) {
        put_repeated(file, ",\"", 1);
        put_repeated(file, "w", model->name_bytes ? model->name_bytes : 1);
        put_entry(file, model->columns ? model->columns : 1, &data_bytes);
    }
    put_repeated(file, "}", 1);
    const int64_t length = ftello(file.stream) - 8;
    ck_assert(fseeko(file.stream, 0, SEEK_SET) == 0 && fwrite(&length, 8, 1, file.stream) == 1);
    ck_assert(fseeko(file.stream, 0, SEEK_END) == 0);
    return end_large(file, data_bytes);
}

static vxc_status load(const char *path) {
    vxc_model *model = NULL;
    return vxc_model_load(path, &model);
}

TEST_TABLE(refuses, ON_CPU, models) {
    assert_quickly_refused(load, write_model(&models[item]), VXC_ERR_FORMAT, models[item].words);
}

TEST(a_valid_model_that_does_not_fit, ON_CPU) {
    assert_quickly_refused(load, write_model(&(oversize){.start = GRAPH(RELU)}), VXC_ERR_NO_MEMORY,
                           "tensor \"first\"");
}

TEST(a_header_of_gigabytes, ON_CPU) {
    large_file file = begin_large("model.safetensors");
    const int64_t length = (int64_t)20 << 30;
    ck_assert(fwrite(&length, 8, 1, file.stream) == 1);
    assert_quickly_refused(load, end_large(file, length), VXC_ERR_FORMAT, "over the limit of 8388608");
}

TEST(a_pipe_is_not_waited_for, ON_CPU) {
    const char *path = model_path();
    ck_assert_int_eq(mkfifo(path, 0600), 0);
    REFUSED(VXC_ERR_IO, "pipe", load(path));
}

static void add_list_node(vxc_model *model, const char *name) {
    int32_t *offsets = scratch(sizeof *offsets * 3 * VXC_MAX_VOLUME);
    for (int i = 0; i < VXC_MAX_VOLUME; i++) offsets[3 * i] = i;
    vxc_kernel_shape shape = VXC_KERNEL_SHAPE_INIT(1, 1);
    shape.region = VXC_REGION_LIST;
    shape.offset_count = VXC_MAX_VOLUME;
    shape.offsets = offsets;
    OK(vxc_model_add_node(model, &(vxc_node){NODE_OF(POOL, name, "scores"), .shape = &shape}));
}

TEST(saves_only_what_it_can_load, ON_CPU) {
    vxc_model *model = sample_model();
    for (int i = 0; i < 2; i++) add_list_node(model, text("%d", i));
    const char *path = save_model(model);
    add_list_node(model, "last");
    REFUSED(VXC_ERR_RANGE, "JSON values", vxc_model_save(model, path));
    ck_assert_int_eq(vxc_model_node_count(load_model(path)), vxc_model_node_count(model) - 1);
}
