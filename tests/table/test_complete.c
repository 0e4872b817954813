/* The table calls every public function that is an operator. */
#include <string.h>

#include "table/operators.h"

/* The build lists every VXC_API function of include/voxconv/. */
static const char *const public_functions[] = {
#include "public_functions.inc"
};

/* These touch neither features nor coordinates. */
static const char *const non_operators[] = {"vxc_allocator_arena",
                                            "vxc_allocator_counting",
                                            "vxc_allocator_cuda",
                                            "vxc_allocator_get_usage",
                                            "vxc_allocator_host",
                                            "vxc_allocator_pool",
                                            "vxc_allocator_release",
                                            "vxc_context_create",
                                            "vxc_context_detach_stream",
                                            "vxc_context_device",
                                            "vxc_context_device_name",
                                            "vxc_context_diagnostics",
                                            "vxc_context_last_fault",
                                            "vxc_context_query_stream",
                                            "vxc_context_release",
                                            "vxc_context_set_stream",
                                            "vxc_context_synchronize",
                                            "vxc_coords_get_info",
                                            "vxc_coords_release",
                                            "vxc_coords_retain",
                                            "vxc_cuda_get_info",
                                            "vxc_device_count",
                                            "vxc_device_get_info",
                                            "vxc_dtype_size",
                                            "vxc_fail",
                                            "vxc_field_get_info",
                                            "vxc_field_release",
                                            "vxc_filter_path",
                                            "vxc_filter_release",
                                            "vxc_kmap_release",
                                            "vxc_kmap_volume",
                                            "vxc_last_error",
                                            "vxc_manager_release",
                                            "vxc_rowmap_release",
                                            "vxc_status_name",
                                            "vxc_tensor_free",
                                            "vxc_trainer_field",
                                            "vxc_trainer_release",
                                            "vxc_trainer_steps",
                                            "vxc_version"};

/* Fails for a name that the headers lack, and so also if the build's list has lost some. */
static void tick_off(bool *covered, const char *const *names, int count) {
    for (int i = 0; i < count; i++) {
        int at = 0;
        while (at < COUNT(public_functions) && strcmp(public_functions[at], names[i]) != 0) at++;
        if (at == COUNT(public_functions)) ck_abort_msg("%s is not a public function", names[i]);
        covered[at] = true;
    }
}

/* Runs the table, less the entry of that name, and lists the operators that were never called. */
static const char *uncalled_without(const char *left_out) {
    bool covered[COUNT(public_functions)] = {false};
    tick_off(covered, non_operators, COUNT(non_operators));
    const scene *s = make_scene((scene_spec){.name = "one row", .voxels = 1, .points = 1, .channels = 2});
    for (int i = 0; i < operator_count; i++) {
        if (strcmp(operators[i].name, left_out) == 0) continue;
        const trial *t = run_trial(&operators[i], s, NULL);
        tick_off(covered, t->called, t->called_count);
    }
    note(NOTE_GEOMETRY, "%s", "");
    const char *list = "";
    for (int i = 0; i < COUNT(covered); i++)
        if (!covered[i]) list = text("%s %s", list, public_functions[i]);
    return list;
}

TEST(calls_every_operator, ON_CPU) {
    const char *uncalled = uncalled_without("");
    ck_assert_msg(!uncalled[0], "tests/table/operators.c needs an entry for:%s", uncalled);
}

TEST(notices_a_missing_entry, ON_CPU) {
    const char *uncalled = uncalled_without("conv_filter");
    ck_assert_msg(strstr(uncalled, " vxc_filter_create vxc_filter_apply"), "it missed only:%s", uncalled);
}
