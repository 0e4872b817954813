/* voxconv info */
#include <string.h>

#include "commands.h"
#include "device.h"

static json_t *cuda_version(int32_t version) {
    return version ? json_sprintf("%d.%d", version / 1000, version % 1000 / 10) : json_null();
}

static json_t *split_words(const char *text) {
    json_t *words = json_array();
    while (*text) {
        size_t length = strcspn(text, " ");
        json_array_append_new(words, json_stringn(text, length));
        text += length + (text[length] != '\0');
    }
    return words;
}

/* Only starting a GPU shows that the kernels load on it and that it is not taken. */
static json_t *describe_device(int32_t index) {
    json_t *device = json_pack("{si}", "index", index);
    vxc_device_info info = VXC_DEVICE_INFO_INIT;
    vxc_context *ctx = NULL;
    vxc_status status = vxc_device_get_info(index, &info);
    if (status == VXC_OK) {
        put_text(device, "name", info.name);
        put(device, "architecture", json_sprintf("sm_%d", info.architecture));
        put_count(device, "multiprocessors", info.multiprocessors);
        put_count(device, "memory_bytes", (int64_t)info.memory_bytes);
        status = device_open(index, &ctx);
    }
    put(device, "usable", json_boolean(status == VXC_OK));
    put_text(device, "reason", status == VXC_OK ? NULL : last_failure());
    vxc_context_release(ctx);
    return device;
}

exit_code command_info(const options *o, json_t *report) {
    vxc_cuda_info cuda = VXC_CUDA_INFO_INIT;
    if (vxc_cuda_get_info(&cuda) != VXC_OK) return report_failure(report, NULL, CODE_COMPUTE);
    put_text(report, "version", vxc_version());
    put_text(report, "build", cuda.runtime_version ? "cuda" : "cpu");
    put(report, "cuda_runtime", cuda_version(cuda.runtime_version));
    put(report, "architectures", split_words(cuda.architectures));
    put(report, "cuda_driver", cuda_version(cuda.driver_version));

    int32_t count = 0;
    json_t *devices = json_array();
    json_t *reason = text_json(vxc_device_count(&count) == VXC_OK ? NULL : last_failure());
    for (int32_t i = 0; i < count; i++) json_array_append_new(devices, describe_device(i));
    if (count) {
        json_decref(reason);
        reason = json_incref(json_object_get(json_array_get(devices, 0), "reason"));
    }
    put(report, "devices", devices);
    put_text(report, "auto_device", json_is_null(reason) ? "cuda" : "cpu");
    if (o->json || !json_is_null(reason)) json_object_set(report, "no_gpu_reason", reason);
    json_decref(reason);
    if (!o->json) print_report(report);
    return CODE_OK;
}
