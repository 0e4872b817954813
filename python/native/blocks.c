/* Memory on a context's device, for callers that have no PyTorch. */
#include "binding.h"

#include <stdlib.h>

typedef struct block {
    vxc_context *ctx;
    vxc_tensor bytes;
} block;

void vxp_release_block(void *pointer) {
    block *held = pointer;
    vxc_tensor_free(held->ctx, &held->bytes);
    free(held);
}

VXP_FUNCTION(block_create) {
    vxp_call call = vxp_open(module, args, count);
    block made = {.ctx = vxp_object(&call, VXP_CONTEXT)};
    int64_t size = vxp_int64(&call);
    block *held = malloc(sizeof *held);
    if (!held) return PyErr_NoMemory();
    if (!VXP_RUN(&call, vxc_tensor_alloc(made.ctx, 1, size, VXC_U8, &made.bytes))) {
        free(held);
        return NULL;
    }
    *held = made;
    return Py_BuildValue("NN", vxp_wrap(call.context, VXP_BLOCK, held), PyLong_FromVoidPtr(made.bytes.data));
}

static PyObject *transfer(vxp_call call, bool to_host) {
    const block *held = vxp_object(&call, VXP_BLOCK);
    void *host = vxp_address((unsigned long long)vxp_int64(&call));
    const int64_t size = vxp_int64(&call);
    if (!held || size > held->bytes.channels)
        return call.failed
                   ? NULL
                   : PyErr_Format(PyExc_ValueError, "the block has fewer than %lld bytes", (long long)size);
    const vxc_tensor part = vxc_tensor_view(held->bytes.data, 1, size, VXC_U8);
    return vxp_none_if(VXP_RUN(&call, to_host ? vxc_tensor_download(call.ctx, &part, host)
                                              : vxc_tensor_upload(call.ctx, host, &part)));
}

VXP_FUNCTION(block_upload) { return transfer(vxp_open(module, args, count), false); }

VXP_FUNCTION(block_download) { return transfer(vxp_open(module, args, count), true); }

PyMethodDef vxp_block_methods[] = {
    VXP_METHOD(block_create), VXP_METHOD(block_upload), VXP_METHOD(block_download), {0}};
