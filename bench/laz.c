/* Times LASzip alone: voxconv_bench_laz IN.laz OUT.laz
 *
 * All cores decode the file into memory. Then one encodes it, since LASzip writes a file from one thread. */
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <voxconv/runtime.h>

enum { BATCH = 250000 };

static void check(vxc_status status) {
    if (status == VXC_OK) return;
    fprintf(stderr, "voxconv_bench_laz: %s\n", vxc_last_error());
    exit(1);
}

static int64_t batch_from(const vxc_las_info *info, int64_t first) {
    return info->points - first < BATCH ? info->points - first : BATCH;
}

int main(int argc, char **argv) {
    static int32_t classes[BATCH];
    vxc_las *las = NULL;
    vxc_las_info info = VXC_LAS_INFO_INIT;
    if (argc != 3) check(vxc_fail(VXC_ERR_INVALID, "give the file to read and the one to write"));
    check(vxc_las_open(argv[1], &las));
    check(vxc_las_get_info(las, &info));
    char *records = malloc((size_t)(info.points * info.record_size) + 1);
    if (!records) check(vxc_fail(VXC_ERR_NO_MEMORY, "out of memory"));
    for (int i = 0; i < BATCH; i++) classes[i] = -1;

    const double start = omp_get_wtime();
#pragma omp parallel for schedule(dynamic)
    for (int64_t first = 0; first < info.points; first += BATCH)
        check(vxc_las_read(las, first, batch_from(&info, first), records + first * info.record_size));
    const double decoded = omp_get_wtime();
    vxc_las_writer *writer = NULL;
    check(vxc_las_writer_create(las, argv[2], VXC_LAS_COMPRESSED, &writer));
    for (int64_t first = 0; first < info.points; first += BATCH)
        check(vxc_las_write(writer, records + first * info.record_size, batch_from(&info, first), classes,
                            NULL));
    check(vxc_las_writer_finish(writer));
    printf("decoding %.1f s, encoding %.1f s\n", decoded - start, omp_get_wtime() - decoded);
    vxc_las_writer_release(writer);
    vxc_las_release(las);
    free(records);
    return 0;
}
