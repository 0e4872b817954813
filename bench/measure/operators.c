/* The memory-bound operators. Each is compared with the CPU backend in float64, on all rows of a few
 * channels.
 */
#include <inttypes.h>
#include <stdlib.h>

#include "bench/harness/values.h"
#include "bench/measure/floors.h"
#include "bench/measure/measure.h"
#include "bench/workloads/operands.h"

enum { CHECKED_CHANNELS = 8 };

typedef struct operator_job {
    bench_report *report;
    const number_format *format;
    scene_routes tested_routes, reference_routes;
    operands tested, reference;
    const bench_operator *op;
    operator_call call, expected;
} operator_job;

static int64_t least(int64_t a, int64_t b) { return a < b ? a : b; }

/* The reference needs whole groups. Its operands stay for the next operator with groups as wide. */
static vxc_status run_reference(operator_job *job) {
    int64_t total = job->tested.choice.total, width = job->call.group_width;
    if (job->reference.choice.width != width) {
        const channel_choice choice = {total, width,
                                       least(total / width, (CHECKED_CHANNELS - 1) / width + 1)};
        operands_close(&job->reference);
        vxc_status status =
            operands_open(&job->reference_routes, job->format, VXC_F64, choice, &job->reference);
        if (status != VXC_OK) operands_close(&job->reference);
        TRY(status);
    }
    TRY(operands_call(&job->reference, job->op, &job->expected));
    if (job->call.route.out_rows != job->expected.route.out_rows ||
        job->call.route.in_rows != job->expected.route.in_rows ||
        job->call.route.indices != job->expected.route.indices)
        return WRONG_RESULT("the map's rows or pairs are not as many as on the CPU");
    return job->op->run(&job->expected);
}

/* `found` has the columns of `expected` that `compared` chooses. `slack` is the error that is free. */
static double relative_error(const double *found, const vxc_tensor *expected, channel_choice compared,
                             double slack) {
    int64_t columns[CHECKED_CHANNELS];
    for (int64_t i = 0; i < compared.count; i++) columns[i] = chosen_channel(compared, i);
    double squared_error = 0, squared_norm = 0;
#pragma omp parallel for reduction(+ : squared_error, squared_norm)
    for (int64_t row = 0; row < expected->rows; row++) {
        for (int64_t i = 0; i < compared.count; i++) {
            double value = ((const double *)expected->data)[row * expected->stride + columns[i]];
            double error = fabs(found[row * compared.count + i] - value);
            squared_error += error <= slack ? 0 : error * error;
            squared_norm += value * value;
        }
    }
    return squared_error == 0 ? 0 : sqrt(squared_error / squared_norm);
}

static vxc_status check_result(const operator_job *job, operator_slot slot, double *error) {
    const vxc_tensor *result = &job->call.tensors[slot], *expected = &job->expected.tensors[slot];
    TRY(values_check_finite(job->call.ctx, result));
    const channel_choice compared = {expected->channels, 1, least(expected->channels, CHECKED_CHANNELS)};
    int64_t columns[CHECKED_CHANNELS];
    for (int64_t i = 0; i < compared.count; i++)
        columns[i] = chosen_channel(job->reference.choice, chosen_channel(compared, i));
    double *found = malloc((size_t)(result->rows * compared.count) * sizeof *found);
    if (!found) return no_host_memory("the compared channels");
    vxc_status status = values_read_columns(job->call.ctx, result, columns, compared.count, found);
    /* The gradient of a mean of many rows is subnormal in fp16, where the spacing is 2^-24. */
    if (status == VXC_OK)
        *error = relative_error(found, expected, compared, result->dtype == VXC_F16 ? 0x1p-24 : 0);
    free(found);
    if (status != VXC_OK || *error <= job->format->tolerance) return status;
    return WRONG_RESULT("the relative error is %.3g, and may be at most %.3g", *error,
                        job->format->tolerance);
}

static vxc_status run_operator(void *state) {
    const operator_job *job = state;
    return job->op->run(&job->call);
}

static vxc_status measure_operator(operator_job *job) {
    static const char *const names[OPERATOR_SLOTS] = {
        [SLOT_OUT] = "output", "input gradient", "factor's gradient", "scale's gradient", "bias's gradient"};
    const bench_options *options = job->report->options;
    const bench_operator *op = job->op;
    TRY(operands_call(&job->tested, op, &job->call));
    operator_result result = {.name = op->name,
                              .format = job->format,
                              .channels = job->tested.choice.total,
                              .indices = job->call.route.indices};
    if (job->report->device->is_gpu) result.floor = bytes_floor(options, operator_bytes(op, &job->call));

    TRY(run_operator(job));
    for (operator_slot slot = SLOT_OUT; slot < OPERATOR_SLOTS; slot++)
        if (op->passes[slot]) TRY(values_poison(job->call.ctx, &job->call.tensors[slot]));
    TRY(time_device(job->report->device, (workload){run_operator, job}, true, options->repeats,
                    &result.time));

    TRY(run_reference(job));
    for (operator_slot slot = SLOT_OUT; slot < OPERATOR_SLOTS; slot++) {
        double error = 0;
        vxc_status status = op->passes[slot] ? check_result(job, slot, &error) : VXC_OK;
        if (status != VXC_OK) return vxc_fail(status, "the %s: %s", names[slot], vxc_last_error());
        result.error = fmax(result.error, error);
    }
    report_operator(job->report, job->tested_routes.spec, job->tested_routes.voxels, &result);
    return VXC_OK;
}

static bool is_chosen(const bench_options *options, const bench_operator *op) {
    for (int i = 0; i < options->operator_count; i++)
        if (operator_matches(op, options->operators[i])) return true;
    return false;
}

static vxc_status measure_chosen(operator_job *job, int64_t channels) {
    const channel_choice all = {channels, 1, channels};
    TRY(operands_open(&job->tested_routes, job->format, job->format->dtype, all, &job->tested));
    for (job->op = operators; job->op < operators + operator_count; job->op++)
        if (is_chosen(job->report->options, job->op) && measure_operator(job) != VXC_OK)
            report_failure(job->report, "%s, %s, %" PRId64 " channels", job->op->name, job->format->name,
                           channels);
    return VXC_OK;
}

static vxc_status measure_all(const bench_cloud *cloud, const bench_device *cpu, operator_job *job) {
    const bench_options *options = job->report->options;
    const bench_device *device = job->report->device;
    TRY(routes_open(device->ctx, device->manager, cloud, &job->tested_routes));
    TRY(routes_open(cpu->ctx, cpu->manager, cloud, &job->reference_routes));
    report_operator_scene(cloud, job->tested_routes.voxels);
    for (int f = 0; f < options->format_count; f++) {
        for (int c = 0; c < options->channel_count; c++) {
            job->format = options->formats[f];
            vxc_status status = measure_chosen(job, options->channels[c].in);
            operands_close(&job->tested);
            operands_close(&job->reference);
            TRY(status);
        }
    }
    return VXC_OK;
}

vxc_status measure_operators(const bench_cloud *cloud, bench_report *report) {
    operator_job job = {.report = report};
    bench_device cpu;
    vxc_status status = device_open(VXC_DEVICE_CPU, 0, 3, &cpu);
    if (status == VXC_OK) status = measure_all(cloud, &cpu, &job);
    routes_close(&job.tested_routes);
    routes_close(&job.reference_routes);
    device_close(&cpu);
    return status;
}
