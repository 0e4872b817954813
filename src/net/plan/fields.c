/* Finding a model's axes and features among the fields of a sensor's buffer. */
#include <stdio.h>

#include "net/plan/plan.h"

static vxc_status find_field(const vxc_point_buffer *buffer, const char *name,
                             const vxc_point_field **found) {
    for (const vxc_point_field *field = buffer->fields; field < buffer->fields + buffer->field_count;
         field++) {
        if (strcmp(field->name, name) != 0) continue;
        VXC_REQUIRE(!*found, "two fields could be \"%s\"", name);
        *found = field;
    }
    return VXC_OK;
}

static vxc_status check_field(const vxc_point_buffer *buffer, const vxc_point_field *field) {
    const int64_t size = vxc_field_size(field->type), bytes = (int64_t)buffer->bytes;
    VXC_REQUIRE(size, "field \"%s\" has the type %d, no vxc_field_type", field->name, (int)field->type);
    VXC_REQUIRE(isfinite(field->scale), "field \"%s\" has a scale that is not finite", field->name);
    VXC_REQUIRE(field->offset >= 0 && field->step >= size,
                "field \"%s\" has the offset %" PRId64 " and the step %" PRId64 ", for values of %" PRId64
                " bytes",
                field->name, field->offset, field->step, size);
    VXC_REQUIRE(!buffer->points || (field->offset <= bytes - size &&
                                    buffer->points - 1 <= (bytes - size - field->offset) / field->step),
                "field \"%s\" of the last of %" PRId64 " points lies past the %" PRId64 " bytes", field->name,
                buffer->points, bytes);
    return VXC_OK;
}

static vxc_status refuse_missing(const vxc_point_buffer *buffer, const char *name) {
    char known[256] = "";
    for (int64_t i = 0; i < buffer->field_count; i++) {
        size_t used = strlen(known);
        (void)snprintf(known + used, sizeof known - used, "%s%s", i ? ", " : "", buffer->fields[i].name);
    }
    return VXC_FAIL(VXC_ERR_INVALID, "the model needs the field \"%s\", but the fields are: %s", name, known);
}

/* Which byte of a packed colour that is, from the least significant, or -1. */
static int64_t byte_of_colour(const char *name) {
    static const char *const colours[] = {"blue", "green", "red"};
    int64_t byte = 2;
    while (byte >= 0 && strcmp(name, colours[byte]) != 0) byte--;
    return byte;
}

static vxc_status find_column(const vxc_point_buffer *buffer, const vxc_wanted_field *wanted,
                              vxc_point_column *column) {
    *column = (vxc_point_column){.scale = wanted->scale};
    if (strcmp(wanted->name, "one") == 0) return VXC_OK;
    const vxc_point_field *field = NULL;
    VXC_TRY(find_field(buffer, wanted->name, &field));
    const int64_t byte = field ? -1 : byte_of_colour(wanted->name);
    if (byte >= 0) VXC_TRY(find_field(buffer, "rgb", &field));
    if (byte >= 0) VXC_TRY(find_field(buffer, "rgba", &field));
    if (!field) return refuse_missing(buffer, wanted->name);
    VXC_TRY(check_field(buffer, field));
    VXC_REQUIRE(byte < 0 || vxc_field_size(field->type) == 4, "field \"%s\" does not have 4 bytes",
                field->name);
    const int64_t within = byte < 0 ? 0 : buffer->big_endian ? 3 - byte : byte;
    if (buffer->points) column->first = (const uint8_t *)buffer->data + field->offset + within;
    column->step = field->step;
    column->type = byte < 0 ? field->type : VXC_FIELD_UINT8;
    column->scale *= field->scale != 0 ? field->scale : 1;
    return VXC_OK;
}

vxc_status vxc_read_buffer(const vxc_plan *plan, const vxc_point_buffer *buffer, vxc_point_source *source,
                           vxc_tensor *bytes) {
    vxc_point_buffer ours = VXC_POINT_BUFFER_INIT;
    VXC_TRY(vxc_read_struct("buffer", buffer, &ours));
    VXC_REQUIRE(ours.points >= 0 && ours.field_count >= 0, "points or field_count is negative");
    VXC_REQUIRE(ours.bytes <= INT64_MAX, "bytes is %zu, too many", ours.bytes);
    VXC_REQUIRE(ours.data || !ours.points, "data is NULL");
    VXC_REQUIRE(ours.fields || !ours.field_count, "fields is NULL");
    for (int64_t i = 0; i < ours.field_count; i++)
        VXC_REQUIRE(ours.fields[i].name, "fields[%" PRId64 "].name is NULL", i);
    /* A message with no points often has no fields either. */
    source->column_count = ours.points || ours.field_count ? plan->field_count : 0;
    bool is_float = true;
    for (int64_t c = 0; c < source->column_count; c++) {
        VXC_TRY(find_column(&ours, &plan->fields[c], &source->columns[c]));
        const vxc_field_type type = source->columns[c].type;
        if (c < vxc_min(plan->program.dims, 3))
            is_float &= type == VXC_FIELD_FLOAT32 || type == VXC_FIELD_FLOAT16;
    }
    source->big_endian = ours.big_endian != 0;
    source->tensors.positions =
        vxc_tensor_view(NULL, ours.points, plan->program.dims, is_float ? VXC_F32 : VXC_F64);
    *bytes = vxc_tensor_view(ours.data, ours.points ? (int64_t)ours.bytes : 0, 1, VXC_U8);
    return VXC_OK;
}
