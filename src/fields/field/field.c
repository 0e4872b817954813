/* Makes fields. */
#include "fields/field/field.h"

#include <stdlib.h>

void vxc_field_release(vxc_field *field) {
    if (field) vxc_encoding_clear(&field->encoding);
    free(field);
}

static vxc_status read_parts(vxc_field *field, const json_t *encoding, bool has_network,
                             const json_t *network) {
    vxc_field_info *info = &field->info;
    vxc_encoding *e = &field->encoding;
    VXC_TRY(vxc_blame("the encoding", vxc_encoding_read(encoding, (int32_t)info->inputs, e)));
    if (has_network) {
        VXC_REQUIRE(e->width, "the encoding gives the network no inputs");
        vxc_encoding_pad(e, (int32_t)vxc_round_up(e->width, VXC_MLP_ALIGNMENT));
        VXC_TRY(
            vxc_blame("the network", vxc_mlp_read(network, e->width, (int32_t)info->outputs, &field->mlp)));
    } else {
        VXC_REQUIRE(!info->outputs, "outputs must be 0 with no network, since the encoding decides them");
        info->outputs = e->width;
    }
    info->encoded = e->width;
    info->network_parameters = vxc_layer_start(&field->mlp, field->mlp.layers);
    info->parameters = info->network_parameters + e->parameters;
    VXC_ENSURE(info->parameters <= VXC_MAX_FIELD_PARAMETERS, VXC_ERR_RANGE,
               "the field has %" PRId64 " parameters, and the most is %d", info->parameters,
               VXC_MAX_FIELD_PARAMETERS);
    return VXC_OK;
}

vxc_status vxc_field_read(int64_t inputs, int64_t outputs, const json_t *encoding, bool has_network,
                          const json_t *network, vxc_dtype dtype, vxc_field **out) {
    VXC_REQUIRE(inputs >= 1 && inputs <= VXC_MAX_FIELD_WIDTH,
                "inputs is %" PRId64 ", but must be from 1 to %d", inputs, VXC_MAX_FIELD_WIDTH);
    VXC_REQUIRE(outputs >= has_network && outputs <= VXC_MAX_FIELD_WIDTH,
                "outputs is %" PRId64 ", but must be from %d to %d", outputs, has_network,
                VXC_MAX_FIELD_WIDTH);
    VXC_REQUIRE((unsigned)dtype <= VXC_BF16, "dtype is %d, which is no floating type", (int)dtype);
    vxc_field *field = calloc(1, sizeof *field);
    VXC_REQUIRE_HOST_MEMORY(field);
    field->info = (vxc_field_info){.struct_size = sizeof field->info, .inputs = inputs, .outputs = outputs};
    field->dtype = dtype;
    vxc_status status = read_parts(field, encoding, has_network, network);
    if (status == VXC_OK)
        *out = field;
    else
        vxc_field_release(field);
    return status;
}

vxc_status vxc_field_create(int64_t inputs, int64_t outputs, const char *encoding, const char *network,
                            vxc_dtype dtype, vxc_field **out) {
    VXC_REQUIRE(out, "%s: out is NULL", __func__);
    *out = NULL;
    json_t *encoding_config = NULL, *network_config = NULL;
    vxc_status status =
        vxc_config_parse("the encoding", encoding ? encoding : "{\"otype\": \"Identity\"}", &encoding_config);
    if (status == VXC_OK && network) status = vxc_config_parse("the network", network, &network_config);
    if (status == VXC_OK)
        status = vxc_field_read(inputs, outputs, encoding_config, network, network_config, dtype, out);
    json_decref(encoding_config);
    json_decref(network_config);
    return vxc_blame(__func__, status);
}

vxc_status vxc_field_get_info(const vxc_field *field, vxc_field_info *info) {
    VXC_REQUIRE(field, "%s: field is NULL", __func__);
    return vxc_blame(__func__, vxc_write_struct("info", &field->info, info));
}
