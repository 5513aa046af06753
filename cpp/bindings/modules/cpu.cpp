// Reports which instruction levels were built and can run on this processor, before any is loaded.
// It uses Python's own interface, since pybind11 would take longer to compile than this is worth.
#include <Python.h>

#include "processor_level.hpp"

namespace {

int add_levels(PyObject* module) {
  return PyModule_AddStringConstant(module, "BUILT", FASTVFA_BUILT) ||
                 PyModule_AddIntConstant(module, "PROCESSOR_LEVEL", processor_level())
             ? -1
             : 0;
}

PyModuleDef_Slot slots[] = {{Py_mod_exec, reinterpret_cast<void*>(add_levels)}, {0, nullptr}};
PyModuleDef definition{PyModuleDef_HEAD_INIT, "_cpu", {}, 0, {}, slots, {}, {}, {}};

}  // namespace

PyMODINIT_FUNC PyInit__cpu() { return PyModuleDef_Init(&definition); }
