#include "model.h"

PyMODINIT_FUNC PyInit__native(void);

PyMODINIT_FUNC PyInit__native(void) {
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "voxconv._native", .m_size = -1};
    PyMethodDef *const tables[] = {vxp_tensor_methods,        vxp_context_methods, vxp_coords_methods,
                                   vxp_map_methods,           vxp_feature_methods, vxp_model_methods,
                                   vxp_model_reading_methods, vxp_plan_methods,    vxp_cloud_methods,
                                   vxp_block_methods,         vxp_box_methods,     vxp_reference_methods,
                                   vxp_field_methods,         vxp_ray_methods,     vxp_survey_methods};
    PyObject *module = PyModule_Create(&definition);
    bool made = module && !vxp_intern_names() && !vxp_add_types(module) && !vxp_watch_for_fork();
    for (size_t i = 0; made && i < sizeof tables / sizeof(PyMethodDef *); i++)
        made = !PyModule_AddFunctions(module, tables[i]);
    if (!made) Py_CLEAR(module);
    return module;
}
