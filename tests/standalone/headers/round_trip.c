/* Takes a tensor from DLPack and gives it back, for python/tests/test_headers.py. */
#include <voxconv/dlpack.h>

/* NULL, or why it failed. */
const char *round_trip(int32_t device, const DLManagedTensor *in, DLManagedTensor **out) {
    vxc_context_options options = VXC_CONTEXT_OPTIONS_INIT;
    vxc_context *ctx = NULL;
    vxc_tensor view;
    options.device = device;
    vxc_status status = vxc_context_create(&options, &ctx);
    if (status == VXC_OK) status = vxc_tensor_from_dlpack(ctx, &in->dl_tensor, &view);
    if (status == VXC_OK) status = vxc_tensor_to_dlpack(ctx, &view, out);
    vxc_context_release(ctx);
    return status == VXC_OK ? NULL : vxc_last_error();
}
