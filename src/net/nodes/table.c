/* Finding an op's row among the families. */
#include "net/nodes/op.h"

/* The file NAME.c defines vxc_NAME_ops[]. */
#define FAMILIES(X)                                                                                          \
    X(conv) X(norm) X(activation) X(pool) X(combine) X(rowwise) X(prune) X(points) X(dense) X(boxes)

#define DECLARE(family) extern const vxc_op_def vxc_##family##_ops[];
#define LIST(family) vxc_##family##_ops,
FAMILIES(DECLARE)

const vxc_op_def *vxc_op_find(vxc_op op) {
    static const vxc_op_def *const families[] = {FAMILIES(LIST) NULL};
    for (size_t f = 0; families[f]; f++)
        for (const vxc_op_def *def = families[f]; def->name; def++)
            if (def->op == op) return def;
    return NULL;
}

const char *vxc_op_name(vxc_op op) {
    const vxc_op_def *def = vxc_op_find(op);
    return def ? def->name : "unknown op";
}

unsigned vxc_node_keys(const vxc_node *node) {
    const vxc_op_def *def = vxc_op_find(node->op);
    return def->keys | (def->more_keys ? def->more_keys(node) : 0);
}
