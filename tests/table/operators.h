/* The table of every public operator. A new operator needs an entry in operators.c, and gets every test in
 * this folder from it. */
#ifndef VOXCONV_TESTS_OPERATORS_H
#define VOXCONV_TESTS_OPERATORS_H

#include "table/trial.h"

extern const operator_entry operators[];
extern const int operator_count;

/* Whether the operator takes vxc_conv_options. */
bool has_paths(const operator_entry *entry);

#define TEST_OPERATORS(test, where) TEST_EACH(test, where, operator_count, operators[item].name)

#endif
