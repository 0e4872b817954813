/* voxconv inside a CUDA program: the program's allocator, its stream, and a graph that it captures itself. */
#include <cuda_runtime_api.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "street_model.h"

static void cuda(cudaError_t error) {
    if (error != cudaSuccess) must(vxc_fail(VXC_ERR_CUDA, "%s", cudaGetErrorString(error)));
}

typedef struct ledger {
    size_t allocations, live_bytes;
} ledger;

/* A block is freed as soon as its last use is queued, so the allocator must follow the stream's order. */
static void *take(void *user, size_t size, size_t alignment, void *stream) {
    (void)alignment; /* at most 256, which CUDA always gives */
    ledger *books = user;
    void *block = NULL;
    if (cudaMallocAsync(&block, size, stream) != cudaSuccess) {
        vxc_fail(VXC_ERR_NO_MEMORY, "%s", cudaGetErrorString(cudaGetLastError()));
        return NULL;
    }
    books->allocations++;
    books->live_bytes += size;
    return block;
}

static void give_back(void *user, void *block, size_t size, void *stream) {
    ((ledger *)user)->live_bytes -= size;
    cuda(cudaFreeAsync(block, stream));
}

/* A real program would queue its own kernels around the run, in the same graph. */
static cudaGraphExec_t capture(vxc_plan *plan, const vxc_frame *frame, cudaStream_t stream) {
    cudaGraph_t graph = NULL;
    cudaGraphExec_t executable = NULL;
    cuda(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    must(vxc_plan_run(plan, frame));
    cuda(cudaStreamEndCapture(stream, &graph));
    cuda(cudaGraphInstantiateWithFlags(&executable, graph, 0));
    cuda(cudaGraphDestroy(graph));
    return executable;
}

static void run_frames(vxc_context *ctx, cudaStream_t stream, const vxc_model *model, const ledger *books) {
    vxc_tensor scan = simulate_frame(model, 0), rows, count, scores;
    vxc_plan *plan = NULL;
    vxc_plan_info info = VXC_PLAN_INFO_INIT;
    must(vxc_plan_create(ctx, model, &(vxc_plan_options)VXC_PLAN_OPTIONS_INIT(scan.rows), &plan));
    must(vxc_plan_get_info(plan, &info));
    must(vxc_plan_bind(plan, NULL, info.workspace_bytes));
    must(vxc_tensor_alloc(ctx, scan.rows, scan.channels, VXC_F32, &rows));
    must(vxc_tensor_alloc(ctx, 1, 1, VXC_I32, &count));
    must(vxc_tensor_alloc(ctx, info.out_capacity, info.out_channels, VXC_F32, &scores));
    must(vxc_tensor_upload(ctx, scan.data, &rows));
    size_t allocations = books->allocations, bytes = sizeof(float) * (size_t)(scores.rows * scores.channels);
    printf("%s: %.1f MB from our allocator\n", vxc_context_device_name(ctx),
           1e-6 * (double)books->live_bytes);

    vxc_tensor features = vxc_tensor_columns(rows, 3, rows.channels - 3);
    vxc_frame frame = VXC_FRAME_INIT;
    frame.points = &rows;
    frame.features = &features;
    frame.count = &count;
    frame.out = &scores;
    cudaGraphExec_t graph = capture(plan, &frame, stream);

    char *replayed = malloc(bytes), *direct = malloc(bytes);
    if (!replayed || !direct) exit(1);
    const int32_t counts[] = {(int32_t)scan.rows, 0, 1, (int32_t)scan.rows / 2};
    for (size_t i = 0; i < sizeof counts / sizeof counts[0]; i++) {
        cuda(cudaMemcpyAsync(count.data, &counts[i], sizeof counts[i], cudaMemcpyHostToDevice, stream));
        cuda(cudaGraphLaunch(graph, stream));
        must(vxc_plan_wait(plan, NULL));
        must(vxc_tensor_download(ctx, &scores, replayed));

        vxc_stage_info points = VXC_STAGE_INFO_INIT;
        must(vxc_plan_get_stage(plan, 0, &points));
        confirm(points.rows == counts[i], "the graph read the new count");
        must(vxc_plan_run(plan, &frame));
        must(vxc_plan_wait(plan, NULL));
        must(vxc_tensor_download(ctx, &scores, direct));
        confirm(memcmp(replayed, direct, bytes) == 0, "the graph gives the scores of a plain run");
        printf("%6d points: the graph gave the scores of a plain run\n", counts[i]);
    }
    confirm(books->allocations == allocations, "no frame allocated");

    cuda(cudaGraphExecDestroy(graph));
    vxc_plan_release(plan);
    free(replayed);
    free(direct);
    free(scan.data);
}

int main(int argc, char **argv) {
    vxc_model *model = model_from_arguments(argc, argv);
    int32_t gpus = 0;
    if (vxc_device_count(&gpus) != VXC_OK) {
        printf("this example needs a GPU, so nothing was run: %s\n", vxc_last_error());
        vxc_model_release(model);
        return 0;
    }

    ledger books = {0, 0};
    vxc_allocator allocator = VXC_ALLOCATOR_INIT;
    allocator.device = 0;
    allocator.user = &books;
    allocator.allocate = take;
    allocator.free = give_back;
    cudaStream_t stream = NULL;
    cuda(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    vxc_context_options options = VXC_CONTEXT_OPTIONS_INIT;
    options.stream = stream;
    options.allocator = &allocator;
    vxc_context *ctx = NULL;
    must(vxc_context_create(&options, &ctx));

    run_frames(ctx, stream, model, &books);

    vxc_context_release(ctx);
    vxc_model_release(model);
    confirm(books.live_bytes == 0, "every byte came back");
    cuda(cudaStreamSynchronize(stream));
    cuda(cudaStreamDestroy(stream));
    return 0;
}
