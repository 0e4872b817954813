#include "stamp.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "destinations.h"

/* The time of the last change cannot be set back, as `cp -p` does with the other. */
json_t *describe_file(const char *path) {
    struct stat about;
    if (stat(path, &about) != 0)
        return vxc_fail(VXC_ERR_IO, "%s: cannot open: %s", path, strerror(errno)), NULL;
    return json_pack("{so sI s[II] s[II]}", "name", text_json(base_name(path)), "bytes",
                     (json_int_t)about.st_size, "modified", (json_int_t)about.st_mtim.tv_sec,
                     (json_int_t)about.st_mtim.tv_nsec, "changed", (json_int_t)about.st_ctim.tv_sec,
                     (json_int_t)about.st_ctim.tv_nsec);
}

json_t *describe_run(const options *o, const runner *r, json_t *model, const double *origin) {
    json_t *settings = json_array(), *codes = json_array();
    for (int i = 0; i < o->setting_count; i++)
        json_array_append_new(settings, json_pack("[so]", o->settings[i].fills ? "--fill" : "--scale",
                                                  text_json(o->settings[i].name)));
    for (int64_t i = 0; r->codes && i < r->classes; i++)
        json_array_append_new(codes, json_integer(r->codes[i]));
    return json_pack("{ss sO so ss so so so so so sb sb}", "voxconv", vxc_version(), "model", model, "output",
                     text_json(r->output.name), "precision", precision_name(o->precision), "axes",
                     text_json(o->axes), "unit", text_json(o->unit), "origin", numbers_json(origin, 3),
                     "settings", settings, "class_codes", codes, "confidence", o->confidence, "features",
                     o->features);
}

static vxc_status complain(const stamp *s) {
    return FAIL(VXC_ERR_IO, "cannot write the record of %s: %s", s->output, strerror(errno));
}

vxc_status stamp_open(const char *output, json_t *sources, bool peek, stamp *out) {
    *out = (stamp){-1, output, sources, ""};
    REQUIRE_MEMORY(sources);
    const char *name = base_name(output);
    char path[PATH_MAX];
    const int folder = snprintf(path, sizeof path, "%.*s.voxconv", (int)(name - output), output);
    snprintf(out->temporary, sizeof out->temporary, ".%s.part", name);
    if (strlen(output) + sizeof ".voxconv/.json" > PATH_MAX) return errno = ENAMETOOLONG, complain(out);
    if (!peek && mkdir(path, 0777) != 0 && errno != EEXIST) return complain(out);
    snprintf(path + folder, sizeof path - (size_t)folder, "/%s.json", name);
    out->descriptor = open(path, (peek ? O_RDONLY : O_RDWR | O_CREAT) | O_CLOEXEC, 0666);
    return peek || (out->descriptor >= 0 && flock(out->descriptor, LOCK_EX) == 0) ? VXC_OK : complain(out);
}

void stamp_close(stamp *s) {
    if (s->descriptor >= 0) close(s->descriptor);
    json_decref(s->sources);
}

static json_t *contents(const stamp *s) {
    return json_pack("{sO so}", "sources", s->sources, "output", describe_file(s->output));
}

bool stamp_holds(const stamp *s) {
    json_t *found = s->descriptor >= 0 ? json_loadfd(s->descriptor, 0, NULL) : NULL, *expected = contents(s);
    const bool same = json_equal(found, expected);
    json_decref(found);
    json_decref(expected);
    return same;
}

/* One that is cut short matches nothing. */
vxc_status stamp_write(const stamp *s) {
    json_t *made = contents(s);
    char *text = json_dumps(made, JSON_REAL_PRECISION(17));
    json_decref(made);
    REQUIRE_MEMORY(text);
    errno = ENOSPC; /* what a short write means */
    const bool written = ftruncate(s->descriptor, 0) == 0 &&
                         pwrite(s->descriptor, text, strlen(text), 0) == (ssize_t)strlen(text);
    free(text);
    return written ? VXC_OK : complain(s);
}
