#include <stdlib.h>
#include <string.h>

#include "mutate.h"
#include "target.h"

/* Members that go together, with ' for ". They are merged into an object, or replace a value of their key. */
static const char *const members[] = {"{'op':'conv'}",
                                      "{'op':'linear'}",
                                      "{'op':'pool'}",
                                      "{'op':'instance_norm'}",
                                      "{'op':'global_pool'}",
                                      "{'op':'layer_norm'}",
                                      "{'op':'points','input':'input'}",
                                      "{'op':'slice'}",
                                      "{'op':'splat'}",
                                      "{'op':'interpolate'}",
                                      "{'op':'voxelize','other':'input','reduction':'max'}",
                                      "{'op':'prune','other':'input'}",
                                      "{'op':'narrow','length':1}",
                                      "{'op':'elementwise','function':'tanh'}",
                                      "{'op':'elementwise','function':'divide','other':'input'}",
                                      "{'op':'along_channels','function':'norm','alpha':2}",
                                      "{'k':2}",
                                      "{'reversed':true}",
                                      "{'rows':'points'}",
                                      "{'rows':'voxels'}",
                                      "{'rows':'dense','extent':3,'origin':-1}",
                                      "{'tensor_stride':2}",
                                      "{'version':2}",
                                      "{'activation':'relu'}",
                                      "{'activation':'gelu'}",
                                      "{'activation':'silu'}",
                                      "{'activation':'elu','alpha':1}",
                                      "{'reduction':'first'}",
                                      "{'reduction':'sum'}",
                                      "{'reduction':'mean'}",
                                      "{'reduction':'max'}",
                                      "{'combination':'add'}",
                                      "{'combination':'multiply'}",
                                      "{'combination':'concatenate'}",
                                      "{'output':'strided'}",
                                      "{'output':'reached'}",
                                      "{'output':'target','other':'input'}",
                                      "{'transposed':true,'output':'reached'}",
                                      "{'groups':2}",
                                      "{'epsilon':0}",
                                      "{'input':'input'}",
                                      "{'kernel':{'size':1}}",
                                      "{'kernel':{'size':3,'stride':2}}",
                                      "{'kernel':{'region':'cross','size':5}}",
                                      "{'kernel':{'region':'list','offsets':[[0,0,0]]}}",
                                      "{'size':2}",
                                      "{'stride':2}",
                                      "{'dilation':3}",
                                      "{'region':'padded','padding':1,'extent':4}",
                                      "{'dims':1}",
                                      "{'dims':2}",
                                      "{'dims':4}",
                                      "{'dims':7}",
                                      "{'origin':0.5}",
                                      "{'lower':0}",
                                      "{'upper':1}",
                                      "{'classes':['a']}",
                                      "{'feature_scales':[2]}",
                                      "{'dtype':'F32'}",
                                      "{'dtype':'F64'}",
                                      "{'dtype':'F16'}",
                                      "{'dtype':'BF16'}",
                                      "{'dtype':'I64'}",
                                      "{'dtype':'U8'}",
                                      "{'dtype':'F4'}",
                                      "{'dtype':'F6_E2M3'}",
                                      "{'shape':[]}",
                                      "{'shape':[1,2,2]}"};

static const char *const values[] = {"0",
                                     "1",
                                     "2",
                                     "3",
                                     "4",
                                     "-1",
                                     "7",
                                     "8",
                                     "32",
                                     "33",
                                     "32768",
                                     "65537",
                                     "1073741824",
                                     "2147483647",
                                     "-2147483648",
                                     "4294967296",
                                     "9223372036854775807",
                                     "-0.0",
                                     "0.5",
                                     "1e-320",
                                     "1e-46",
                                     "1e39",
                                     "1.7e308",
                                     "-1.7e308",
                                     "0.30000000000000004",
                                     "null",
                                     "true",
                                     "false",
                                     "''",
                                     "'input'",
                                     "'\\u001b\\u0085\\u20ac'",
                                     "[]",
                                     "{}",
                                     "[1,2,3]"};

size_t draw(unsigned *seed, size_t count) { return (size_t)rand_r(seed) % count; }

static json_t *parse(const char *text) {
    char json[128] = "";
    for (size_t i = 0; text[i]; i++) json[i] = text[i] == '\'' ? '"' : text[i];
    json_t *value = json_loads(json, JSON_DECODE_ANY, NULL);
    EXPECT(value);
    return value;
}

json_t *mutate_string(const json_t *string) {
    size_t size = json_string_length(string), room = size + 300;
    char *text = malloc(room);
    EXPECT(text);
    memcpy(text, json_string_value(string), size);
    json_t *mutant = json_stringn(text, LLVMFuzzerMutate((uint8_t *)text, size, room));
    free(text);
    return mutant;
}

/* A value, by where it is. */
typedef struct place {
    json_t *parent, *value;
    const char *key; /* NULL in a list */
    size_t index;
} place;

typedef struct search {
    const char *key; /* NULL for any place */
    unsigned *seed;
    size_t seen;
    place chosen;
} search;

/* Gives each matching place below `at` the same chance. */
// NOLINTNEXTLINE(misc-no-recursion): the parser limits the depth
static void visit(place at, search *job) {
    bool matches = at.parent && (!job->key || (at.key && strcmp(at.key, job->key) == 0));
    if (matches && draw(job->seed, ++job->seen) == 0) job->chosen = at;
    place next = {.parent = at.value};
    json_array_foreach(at.value, next.index, next.value) visit(next, job);
    json_object_foreach(at.value, next.key, next.value) visit(next, job);
}

static place pick(json_t *root, const char *key, unsigned *seed) {
    search job = {.key = key, .seed = seed};
    visit((place){.value = root}, &job);
    return job.chosen;
}

/* Takes over `value`, and does nothing for NULL. */
static void put(place at, json_t *value) {
    if (at.key)
        json_object_set_new(at.parent, at.key, value);
    else
        json_array_set_new(at.parent, at.index, value);
}

/* A value that makes sense here: that of a namesake elsewhere, or for a reference the name of a node. */
static json_t *borrow(json_t *root, place at, unsigned *seed) {
    bool refers = at.key && (strcmp(at.key, "input") == 0 || strcmp(at.key, "other") == 0);
    return json_deep_copy(pick(root, refers ? "name" : draw(seed, 4) ? at.key : NULL, seed).value);
}

static json_t *nudge(const json_t *value, unsigned *seed) {
    if (json_is_string(value)) return mutate_string(value);
    if (json_is_real(value)) return json_real(json_real_value(value) * (draw(seed, 2) ? -3 : 1e-3));
    return json_integer((json_int_t)((uint64_t)json_integer_value(value) + draw(seed, 7) - 3));
}

static void add_members(json_t *root, place at, unsigned *seed) {
    json_t *object = parse(members[draw(seed, COUNT(members))]);
    place namesake = pick(root, json_object_iter_key(json_object_iter(object)), seed);
    json_object_update(namesake.parent && draw(seed, 2) ? namesake.parent : at.parent, object);
    json_decref(object);
}

/* Repeats an item. A node's copy gets a new name, goes last, and reads some other node. */
static void repeat(json_t *root, place at, unsigned *seed) {
    json_t *copy = json_deep_copy(at.value), *name = json_sprintf("n%zu", draw(seed, 1000));
    if (at.key) {
        json_object_set(at.parent, json_string_value(name), copy);
    } else {
        if (json_object_get(copy, "name")) {
            json_object_set(copy, "name", name);
            if (draw(seed, 2)) json_object_set(copy, "input", pick(root, "name", seed).value);
        }
        json_array_append(at.parent, copy);
    }
    json_decref(name);
    json_decref(copy);
}

static void cut(place at, bool with_the_rest) {
    if (at.key) json_object_del(at.parent, at.key);
    while (!at.key && json_array_remove(at.parent, at.index) == 0 && with_the_rest) continue;
}

void mutate_json(json_t *root, unsigned *seed) {
    place at = pick(root, NULL, seed);
    if (!at.parent) return;
    json_t *nodes = json_object_get(root, "nodes");
    if (json_array_size(nodes) > 0 && draw(seed, 6) == 0) {
        at = (place){.parent = nodes, .index = draw(seed, json_array_size(nodes))};
        at.value = json_array_get(nodes, at.index);
        if (draw(seed, 2)) json_object_del(root, "classes"); /* which tie the output to its channels */
        if (draw(seed, 2))
            repeat(root, at, seed);
        else
            cut(at, true);
        return;
    }
    switch (draw(seed, 8)) {
    case 0:
    case 1: put(at, parse(values[draw(seed, COUNT(values))])); break;
    case 2: put(at, nudge(at.value, seed)); break;
    case 3: put(at, borrow(root, at, seed)); break;
    case 4: repeat(root, at, seed); break;
    case 5: cut(at, false); break;
    default: add_members(root, at, seed);
    }
}
