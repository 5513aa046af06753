// The entry point of one instruction level's module. Python looks for it by the file's name.
#include <Python.h>

PyMODINIT_FUNC PyInit__core();

PyMODINIT_FUNC FASTVFA_ENTRY() { return PyInit__core(); }
