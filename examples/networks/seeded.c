#include "networks/networks.h"
#include "scans/random.h"

static vxc_status fill_seeded(void *seed, const weight_request *request, float *values) {
    random_stream stream = {*(const uint64_t *)seed, 0};
    for (const char *c = request->key; *c; c++) stream.seed = random_at(stream.seed, (unsigned char)*c);
    double reach = sqrt(3) * request->deviation;
    for (int64_t i = 0; i < request->rows * request->channels; i++)
        values[i] = (float)random_uniform(&stream, request->mean - reach, request->mean + reach);
    return VXC_OK;
}

weight_source seeded_weights(uint64_t *seed) { return (weight_source){fill_seeded, seed}; }
