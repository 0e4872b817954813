/* The keys of a model file's graph, as docs/model-format.md lists them. Files of every earlier version must
 * keep their meaning, so a key, a name or a default never changes. */
#ifndef VXC_NET_MODEL_SCHEMA_H
#define VXC_NET_MODEL_SCHEMA_H

#include "net/model/keys.h"

enum { VXC_MODEL_VERSION = 2 };

/* The earliest version that has all of the model's ops and keys. */
int vxc_model_version(const vxc_model *model);

bool vxc_is_reduction(vxc_reduction reduction);
bool vxc_model_is_strided(const vxc_model *model); /* its input is */

/* Each schema has the keys that apply to its argument. */
vxc_schema vxc_graph_schema(int version);
vxc_schema vxc_input_schema(int version);
vxc_schema vxc_grid_schema(int32_t dims, int version);
vxc_schema vxc_node_schema(const vxc_node *node, int32_t dims);
vxc_schema vxc_decoder_schema(int32_t heads);
vxc_schema vxc_kernel_schema(const vxc_kernel_shape *shape, int32_t dims);
vxc_schema vxc_output_schema(const vxc_model_output *output, int32_t dims);

/* The graph as JSON, which the caller frees. */
vxc_status vxc_model_write_graph(const vxc_model *model, char **text);

/* Reading takes four calls, so that the tensors can be added before the nodes. The caller releases *graph
 * and *model, after a failure too. */
vxc_status vxc_model_parse_graph(const char *text, json_t **graph);
vxc_status vxc_model_read_input(json_t *graph, vxc_model **model);
vxc_status vxc_model_read_nodes(json_t *graph, vxc_model *model);
vxc_status vxc_model_read_outputs(json_t *graph, vxc_model *model);

#endif
