#include "commands.h"

/* clang-format off */
#define READING \
    "Reading clouds (raw .bin, PLY, PCD, LAS, LAZ, .npy, OBJ, OFF, PTX, and text such as CSV):\n" \
    "  --format FORMAT         auto (default), raw, ply, pcd, las, npy or text\n" \
    "  --columns NAMES|COUNT   the columns of a raw, text or plain .npy file, such as\n" \
    "                          x,y,z,_,intensity (_ skips one), or how many a raw file has\n" \
    "  --raw-type TYPE         of a raw file: float32 (default), float64 or int32\n\n"

#define COMMON \
    "With any command:\n" \
    "  --json                  print one JSON object on stdout, also after an error\n" \
    "  -h, --help              print help\n" \
    "  --version               print the version\n\n" \
    "Exit codes: 0 success, 1 the computation failed, 2 bad command line, 3 bad input file,\n" \
    "4 an output cannot be written, 5 no usable GPU for --device cuda.\n"

static const char *const pages[COMMANDS] = {
    [COMMAND_NONE] =
    "usage: voxconv COMMAND [OPTIONS]\n\n"
    "Runs sparse convolutional networks on point clouds, on the GPU or the CPU.\n\n"
    "  info                    the build, the driver and the GPUs\n"
    "  inspect FILE            what a cloud or a model holds\n"
    "  run MODEL CLOUD...      label every point, or compute its features\n\n"
    "Example: voxconv run model.safetensors scan.bin -o scan.ply --png\n"
    "'voxconv COMMAND --help' lists a command's options.\n\n" COMMON,

    [COMMAND_INFO] =
    "usage: voxconv info\n\n"
    "Prints the version, the GPU architectures built, the driver and each GPU, and why a GPU\n"
    "is unusable if it is. Having no GPU is not a failure.\n\n" COMMON,

    [COMMAND_INSPECT] =
    "usage: voxconv inspect FILE [OPTIONS]\n\n"
    "Prints a cloud's points, bounds, fields and coordinate system, or a model's input and layers.\n\n"
    "  --voxel-size SIZE       also count the cloud's occupied voxels of this edge\n\n" READING COMMON,

    [COMMAND_RUN] =
    "usage: voxconv run MODEL CLOUD... [OPTIONS]\n"
    "       voxconv run MODEL FOLDER -o FOLDER [OPTIONS]\n\n"
    "Runs a model on each cloud. A point's label is its largest output channel. Points that are\n"
    "not finite or are outside the model's range keep their place, with label -1 (65535 in\n"
    ".label) and NaN features. A detector gives boxes instead, as JSON. A cloud that fails\n"
    "does not stop the others. One that is too large runs in tiles.\n\n"
    "A folder of LAS or LAZ files is one survey: each file sees its neighbours' points. Run the\n"
    "same command again to resume it.\n\n"
    "Results:\n"
    "  -o, --output PATH       a .ply, .npy, .label, .json, .las or .laz file, or a folder for\n"
    "                          files named after the clouds. Without it labels are only counted.\n"
    "  --output-format FORMAT  of the files in a folder: ply (default), npy, label, las or laz;\n"
    "                          for boxes json, and for a survey by default each file's own\n"
    "  --class-codes CODES     the LAS code of each class, such as 2,1, if not the model's\n"
    "  --confidence            add a field with each label's probability to LAS or LAZ\n"
    "  --select NAME           the model's output to use, by default its first\n"
    "  --features              write the output channels: to .npy in place of the labels,\n"
    "                          to PLY beside them\n"
    "  --png [FILE.png]        draw the labels or boxes from above, by default beside the output\n\n"
    "Computing:\n"
    "  --device DEVICE         auto (default: the GPU if it is usable), cpu or cuda\n"
    "  --precision TYPE        fp32 (default), fp16 or bf16\n"
    "  --tile-points COUNT     the most points of a tile, by default what fits 2 GB\n"
    "  --part I/N              run only the I-th of N parts of a survey\n"
    "  --dry-run               check a survey and count its unfinished files; write nothing\n\n"
    "Fitting a cloud to the model:\n"
    "  --unit UNIT             of the cloud: m, cm, mm, km, ft, us-ft, in, or model for no\n"
    "                          conversion. By default that of a LAS file's coordinate system;\n"
    "                          any other cloud in another unit is refused.\n"
    "  --axes NAMES            the fields that are the model's axes, such as x,y,z,time\n"
    "  --fill FIELD=VALUE      a constant for clouds that lack the field; may be repeated\n"
    "  --scale FIELD=FACTOR    multiply a field, x, y and z included; may be repeated\n"
    "  --origin X,Y,Z|mean     subtract this from the positions first. Outputs keep the\n"
    "                          file's own coordinates.\n\n" READING COMMON,
};
/* clang-format on */

exit_code command_help(const options *o, json_t *report) {
    put_text(report, "help", pages[o->command]);
    if (!o->json) fputs(pages[o->command], stdout);
    return CODE_OK;
}
