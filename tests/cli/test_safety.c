/* `run` loses no file and leaves no part of one. */
#include <png.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/inotify.h>
#include <unistd.h>

#include "cli/shell.h"

static void begin_with_scan(int points) {
    enter_folder();
    put_model(SCORES);
    put_scan("a.bin", points);
}

TEST(goes_on_after_a_bad_file, ON_BOTH) {
    begin_with_scan(30);
    put_file("cut.ply", "ply\nformat ascii 1.0\n", 21);
    outcome o = tool_run(3, "model cut.ply absent.pcd a.bin -o out");
    ASSERT_COUNT(o.json, "failed", 2);
    ASSERT_COUNT(o.json, "files.1.exit_code", 3);
    ASSERT_SAYS(json_string_value(member(o.json, "files.0.error")), "cut.ply");
    ASSERT_SAYS(o.err, "2 of 3 clouds failed");
    ck_assert_str_eq(shell(0, "ls -A out").out, "a.ply\n");
}

TEST(never_overwrites_an_input, ON_CPU) {
    begin_with_scan(30);
    tool_run(0, "model a.bin -o b.ply");
    shell(0, "cp b.ply copy && ln -s b.ply link.ply && ln -s . here && ln model model.npy");
    const char *attempts[] = {"b.ply -o ./b.ply", "b.ply -o here", "link.ply -o b.ply", "b.ply -o link.ply",
                              "a.bin -o model.npy"};
    for (int i = 0; i < COUNT(attempts); i++)
        ASSERT_SAYS(tool_run(2, text("model %s", attempts[i])).err, "would overwrite the input");
    shell(0, "cmp b.ply copy && cmp model model.npy");
}

TEST(refuses_to_share_an_output, ON_CPU) {
    begin_with_scan(30);
    shell(0, "mkdir other && cp a.bin other");
    ASSERT_SAYS(tool_run(2, "model a.bin other/a.bin -o out").err,
                "a.bin and other/a.bin would both be written to out/a.ply");
    shell(1, "test -e out");
}

TEST(keeps_the_old_file_when_a_write_fails, ON_CPU) {
    begin_with_scan(20000);
    shell(0, "mkdir out && echo old | tee out/a.ply >out/a.png");
    const char *limited = "ulimit -f 1; \"$VOXCONV\" run model a.bin --device cpu";
    ASSERT_SAYS(shell(4, text("%s -o out", limited)).err, "cannot write out/a.ply: File too large");
    ASSERT_SAYS(shell(4, text("%s --png out/a.png", limited)).err, "cannot write out/a.png: File too large");
    ck_assert_str_eq(shell(0, "ls -A out; cat out/*").out, "a.ply\na.png\nold\nold\n");
    ASSERT_SAYS(tool_run(4, "model a.bin -o absent/a.ply").err, "No such file");
    ASSERT_SAYS(tool_run(4, "model a.bin -o model/").err, "Not a directory");
}

TEST(leaves_no_part_after_an_interrupt, ON_CPU) {
    begin_with_scan(200000);
    tool_run(0, "model a.bin -o whole.ply");
    shell(0, "mkdir out && for i in $(seq 50); do ln -s a.bin scan$i.bin; done");
    struct pollfd watch = {inotify_init1(IN_CLOEXEC), POLLIN, 0};
    ck_assert_int_ge(inotify_add_watch(watch.fd, in_folder("out"), IN_CREATE), 0);
    pid_t child = shell_start("exec \"$VOXCONV\" run model scan*.bin --device cpu -o out");
    int created = poll(&watch, 1, 30000);
    kill(child, SIGINT);
    close(watch.fd);
    ck_assert_int_eq(shell_finish(child).code, -SIGINT);
    ck_assert_int_eq(created, 1);
    shell(0, "for f in $(ls -A out); do cmp whole.ply out/$f || exit 1; done");
}

TEST(spares_a_namesake_beside_the_cloud, ON_CPU) {
    begin_with_scan(30);
    shell(0, "echo original >a.ply");
    ASSERT_SAYS(tool_run(2, "model a.bin -o .").err, "exists beside a.bin");
    ck_assert_str_eq(get_file("a.ply", NULL), "original\n");
}

TEST(replaces_by_default_only_its_own_picture, ON_CPU) {
    begin_with_scan(30);
    tool_run(0, "model a.bin --png");
    tool_run(0, "model a.bin --png");
    png_image photograph = {.version = PNG_IMAGE_VERSION, .width = 1, .height = 1, .format = PNG_FORMAT_RGB};
    ck_assert(png_image_write_to_file(&photograph, in_folder("a.png"), 0, "rgb", 0, NULL));
    shell(0, "cp a.png copy");
    ASSERT_SAYS(tool_run(2, "model a.bin --png").err, "a.png exists and is not a picture that voxconv drew");
    tool_run(2, "model a.bin -o a.ply --png");
    shell(0, "cmp a.png copy && test ! -e a.ply");
    tool_run(0, "model a.bin --png a.png");
    shell(1, "cmp a.png copy");
}

TEST(writes_through_a_link, ON_CPU) {
    begin_with_scan(30);
    shell(0, "echo old >target.ply && ln -s target.ply link.ply");
    tool_run(0, "model a.bin -o link.ply");
    shell(0, "test -L link.ply && head -1 target.ply | grep -qx ply");
}

TEST(keeps_the_mode_of_an_earlier_output, ON_CPU) {
    begin_with_scan(30);
    shell(0, "echo old >b.ply && chmod 600 b.ply");
    tool_run(0, "model a.bin -o b.ply");
    ck_assert_str_eq(shell(0, "stat -c %a b.ply; head -1 b.ply").out, "600\nply\n");
}
