#include "bench/harness/options.h"

#include <getopt.h>
#include <stdlib.h>
#include <string.h>

#include "bench/workloads/operators.h"
#include "bench/workloads/patterns.h"

static vxc_status parse_int(const char *option, const char *text, int least, int most, int *out) {
    char *end = NULL;
    long value = strtol(text, &end, 10);
    if (end == text || *end != '\0' || value < least || value > most)
        return vxc_fail(VXC_ERR_INVALID, "--%s: '%s' is not a whole number from %d to %d", option, text,
                        least, most);
    *out = (int)value;
    return VXC_OK;
}

static vxc_status parse_positive(const char *option, const char *text, double *out) {
    char *end = NULL;
    *out = strtod(text, &end);
    if (*end == '\0' && *out > 0 && isfinite(*out)) return VXC_OK;
    return vxc_fail(VXC_ERR_INVALID, "--%s: '%s' is not a positive number", option, text);
}

static vxc_status parse_batch(const char *text, int *out) { return parse_int("batch", text, 1, 1024, out); }

/* Cuts a colon and a number off the end of `text`, and returns the number; NULL if it ends otherwise. */
static const char *cut_number(char *text) {
    char *colon = strrchr(text, ':'), *end = NULL;
    if (!colon) return NULL;
    (void)strtod(colon + 1, &end);
    if (end == colon + 1 || *end != '\0') return NULL;
    *colon = '\0';
    return colon + 1;
}

static vxc_status parse_scene(char *text, scene_spec *scene) {
    const char *last = cut_number(text), *first = cut_number(text);
    scene->source = text;
    if (last) TRY(parse_positive("voxel-size", first ? first : last, &scene->voxel_size));
    return first && last ? parse_batch(last, &scene->batch) : VXC_OK;
}

static vxc_status parse_scenes(char **texts, int count, bench_options *out) {
    if (count > MAX_SCENES) return vxc_fail(VXC_ERR_INVALID, "more than %d scenes", MAX_SCENES);
    if (count > 1 && out->voxels) return vxc_fail(VXC_ERR_INVALID, "--voxels takes one scene");
    out->scene_count = count ? count : 1;
    for (int i = 0; i < out->scene_count; i++) out->scenes[i] = out->defaults;
    for (int i = 0; i < count; i++) TRY(parse_scene(texts[i], &out->scenes[i]));
    return VXC_OK;
}

static vxc_status parse_device(const char *text, int32_t *out) {
    int device = strcmp(text, "cpu") == 0 ? VXC_DEVICE_CPU : VXC_DEVICE_AUTO;
    if (device == VXC_DEVICE_AUTO && strcmp(text, "auto") != 0 &&
        parse_int("device", text, 0, INT32_MAX, &device) != VXC_OK)
        return vxc_fail(VXC_ERR_INVALID, "--device: '%s' is not auto, cpu or a GPU's number", text);
    *out = device;
    return VXC_OK;
}

/* Each of the next four parses one item of a list into its slot. */

static vxc_status parse_channels(char *text, int slot, bench_options *options) {
    char *colon = strchr(text, ':');
    if (colon) *colon = '\0';
    int in = 0, out = 0;
    TRY(parse_int("channels", text, 1, 1 << 16, &in));
    TRY(parse_int("channels", colon ? colon + 1 : text, 1, 1 << 16, &out));
    options->channels[slot] = (channel_pair){in, out};
    return VXC_OK;
}

static vxc_status parse_format(char *text, int slot, bench_options *options) {
    for (int i = 0; i < FORMAT_COUNT; i++) {
        if (strcmp(text, formats[i].name) != 0) continue;
        options->formats[slot] = &formats[i];
        return VXC_OK;
    }
    return vxc_fail(VXC_ERR_INVALID, "--dtypes: there is no type '%s'", text);
}

static vxc_status parse_path(char *text, int slot, bench_options *options) {
    for (int i = 0; i < PATH_COUNT; i++) {
        if (strcmp(text, paths[i].name) != 0) continue;
        options->paths[slot] = paths[i].path;
        return VXC_OK;
    }
    return vxc_fail(VXC_ERR_INVALID, "--paths: there is no path '%s'", text);
}

static vxc_status parse_operator(char *text, int slot, bench_options *options) {
    options->operators[slot] = text;
    for (int i = 0; i < operator_count; i++)
        if (operator_matches(&operators[i], text)) return VXC_OK;
    return vxc_fail(VXC_ERR_INVALID, "--operators: no operator's name starts with '%s'", text);
}

static vxc_status parse_list(const char *option, char *text,
                             vxc_status (*parse_item)(char *, int, bench_options *), bench_options *options,
                             int *count) {
    for (*count = 0; text; ++*count) {
        if (*count == MAX_LIST)
            return vxc_fail(VXC_ERR_INVALID, "--%s: more than %d items", option, MAX_LIST);
        TRY(parse_item(strsep(&text, ","), *count, options));
    }
    return VXC_OK;
}

static vxc_status parse_option(int code, const char *name, char *text, bench_options *out) {
    int mebibytes = 0;
    switch (code) {
    case 'v': return parse_positive(name, text, &out->defaults.voxel_size);
    case 'b': return parse_batch(text, &out->defaults.batch);
    case 'k': return parse_int(name, text, 1, 32, &out->kernel);
    case 'c': return parse_list(name, text, parse_channels, out, &out->channel_count);
    case 't': return parse_list(name, text, parse_format, out, &out->format_count);
    case 'p': return parse_list(name, text, parse_path, out, &out->path_count);
    case 'e': return parse_list(name, text, parse_operator, out, &out->operator_count);
    case 'i': return parse_int(name, text, 3, 6, &out->axes);
    case 'd': return parse_device(text, &out->device);
    case 'r': return parse_int(name, text, 1, MAX_REPEATS, &out->repeats);
    case 'f': return parse_positive(name, text, &out->tflops);
    case 'w': return parse_positive(name, text, &out->terabytes_per_second);
    case 'a':
        TRY(parse_int(name, text, 1, INT32_MAX, &mebibytes));
        out->arena_bytes = (size_t)mebibytes << 20;
        return VXC_OK;
    case 's': return parse_int(name, text, 1, MAX_PATTERN_POINTS / SCALING_FACTOR, &out->scaling);
    case 'g': out->backward = true; return VXC_OK;
    case 'n': out->network = true; return VXC_OK;
    case 'l': out->layers = true; return VXC_OK;
    case 'x': out->voxels = text; return VXC_OK;
    case 'o': out->tsv = text; return VXC_OK;
    default: out->help = true; return VXC_OK;
    }
}

static vxc_status check_together(const bench_options *out) {
    if ((out->network || out->layers) && out->backward)
        return vxc_fail(VXC_ERR_INVALID, "--backward goes with neither --network nor --layers");
    if (out->scaling && (out->network || out->layers || out->backward || out->voxels || out->tsv))
        return vxc_fail(VXC_ERR_INVALID,
                        "--scaling goes with none of --network, --layers, --backward, --voxels and --tsv");
    bool other_work = out->network || out->layers || out->backward || out->scaling;
    if (out->operator_count && (other_work || out->voxels))
        return vxc_fail(
            VXC_ERR_INVALID,
            "--operators goes with none of --network, --layers, --backward, --scaling and --voxels");
    for (int i = 0; i < out->channel_count && out->operator_count; i++)
        if (out->channels[i].in != out->channels[i].out)
            return vxc_fail(VXC_ERR_INVALID, "--operators takes no IN:OUT in --channels");
    if (out->axes == 5) return vxc_fail(VXC_ERR_INVALID, "--axes: there is no scene with 5");
    if (out->axes != 3 && (other_work || out->operator_count))
        return vxc_fail(VXC_ERR_INVALID, "with --axes %d only the map can be timed", out->axes);
    if (pow(out->kernel, out->axes) > VXC_MAX_VOLUME)
        return vxc_fail(VXC_ERR_INVALID, "--kernel: more than %d offsets", VXC_MAX_VOLUME);
    return VXC_OK;
}

vxc_status options_parse(int argc, char **argv, bench_options *out) {
    static const struct option known[] = {
        {"voxels", required_argument, NULL, 'x'},
        {"layers", no_argument, NULL, 'l'},
        {"voxel-size", required_argument, NULL, 'v'},
        {"batch", required_argument, NULL, 'b'},
        {"kernel", required_argument, NULL, 'k'},
        {"channels", required_argument, NULL, 'c'},
        {"dtypes", required_argument, NULL, 't'},
        {"paths", required_argument, NULL, 'p'},
        {"device", required_argument, NULL, 'd'},
        {"arena", required_argument, NULL, 'a'},
        {"repeats", required_argument, NULL, 'r'},
        {"tflops", required_argument, NULL, 'f'},
        {"bandwidth", required_argument, NULL, 'w'},
        {"tsv", required_argument, NULL, 'o'},
        {"backward", no_argument, NULL, 'g'},
        {"help", no_argument, NULL, 'h'},
        {"network", no_argument, NULL, 'n'},
        {"scaling", required_argument, NULL, 's'},
        {"operators", required_argument, NULL, 'e'},
        {"axes", required_argument, NULL, 'i'},
        {NULL, 0, NULL, 0},
    };
    *out = (bench_options){
        .defaults = {"simulated-0", 0.05, 1},
        .axes = 3,
        .kernel = 3,
        .channel_count = 4,
        .channels = {{32, 32}, {64, 64}, {128, 128}, {256, 256}},
        .device = VXC_DEVICE_AUTO,
        .tflops = 760,
        .terabytes_per_second = 3.05,
    };
    for (int code, index = 0; (code = getopt_long(argc, argv, ":h", known, &index)) != -1;) {
        if (code == ':') return vxc_fail(VXC_ERR_INVALID, "%s needs a value", argv[optind - 1]);
        if (code == '?' && optopt) return vxc_fail(VXC_ERR_INVALID, "unknown option -%c", optopt);
        if (code == '?') return vxc_fail(VXC_ERR_INVALID, "unknown option %s", argv[optind - 1]);
        TRY(parse_option(code, known[index].name, optarg, out));
    }
    TRY(check_together(out));
    return parse_scenes(argv + optind, argc - optind, out);
}

void options_complete(bench_options *options, bool gpu) {
    if (options->repeats == 0) options->repeats = gpu && !options->scaling ? 21 : 5;
    for (int i = 0; i < FORMAT_COUNT && options->format_count == 0; i++)
        if (strcmp(formats[i].name, gpu ? "f16" : "f32") == 0)
            options->formats[options->format_count++] = &formats[i];
}
