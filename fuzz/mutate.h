/* Mutations that keep JSON valid. The parser is not instrumented, so random bytes seldom get past it. */
#ifndef VOXCONV_FUZZ_MUTATE_H
#define VOXCONV_FUZZ_MUTATE_H

#include <jansson.h>
#include <stdint.h>

/* libFuzzer's own mutation, in place. Returns the new size. */
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t max_size);

/* A number below `count`. */
size_t draw(unsigned *seed, size_t count);

/* Changes, adds or removes one value somewhere inside `root`, which is an object. */
void mutate_json(json_t *root, unsigned *seed);

/* A string in libFuzzer's hands. NULL if the result is not UTF-8. */
json_t *mutate_string(const json_t *string);

#endif
