/* What Python objects refer to. A compiled module asks in every call, of some ten thousand objects. */
#include "binding.h"

typedef struct addresses {
    const void **items;
    size_t count, room;
} addresses;

static int append(PyObject *object, void *list) {
    addresses *to = list;
    if (to->count == to->room) {
        const void **more = PyMem_Realloc((void *)to->items, 2 * to->room * sizeof *more);
        if (!more) return -1;
        to->items = more;
        to->room *= 2;
    }
    to->items[to->count++] = object;
    return 0;
}

/* The garbage collector's list, which may lack a dictionary's keys, and then NULL. */
static int append_referents(PyObject *object, addresses *to) {
    PyObject *key = NULL, *value = NULL;
    const bool is_plain_dict = PyDict_CheckExact(object);
    if (is_plain_dict || PyDict_Check(object))
        for (Py_ssize_t position = 0; PyDict_Next(object, &position, &key, &value);)
            if (append(key, to) || append(value, to)) return -1;
    if (!is_plain_dict && PyType_IS_GC(Py_TYPE(object))) {
        const traverseproc traverse =
            __extension__(traverseproc) PyType_GetSlot(Py_TYPE(object), Py_tp_traverse);
        if (traverse && traverse(object, append, to)) return -1;
    }
    return append(NULL, to);
}

static PyObject *referent_addresses(PyObject *module, PyObject *objects) {
    (void)module;
    const Py_ssize_t count = PyList_Size(objects);
    if (count < 0) return NULL;
    addresses found = {.room = 4 * (size_t)count + 1};
    found.items = PyMem_Malloc(found.room * sizeof *found.items);
    bool failed = !found.items;
    for (Py_ssize_t i = 0; i < count && !failed; i++)
        failed = append_referents(PyList_GetItem(objects, i), &found);
    PyObject *bytes = failed ? PyErr_NoMemory()
                             : PyBytes_FromStringAndSize((const char *)found.items,
                                                         (Py_ssize_t)(found.count * sizeof *found.items));
    PyMem_Free((void *)found.items);
    return bytes;
}

PyMethodDef vxp_reference_methods[] = {{"referent_addresses", referent_addresses, METH_O, NULL}, {0}};
