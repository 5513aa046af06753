// Gives a bound class `_get_state` and `_set_state`, over its `serialize`.
#pragma once

#include <pybind11/stl.h>

#include "arguments.hpp"
#include "fastvfa/base/archive.hpp"
#include "threads.hpp"

namespace fastvfa::bindings {

inline py::dict to_dict(Archive& archive) {
  py::dict state;
  for (auto& [name, array] : archive.arrays()) {
    state[name.c_str()] =
        std::visit([](auto& values) -> py::object { return to_array(std::move(values)); }, array);
  }
  return state;
}

// The archive only views the arrays, so `owners` keeps them alive.
inline Archive to_archive(const py::dict& state, std::vector<py::object>& owners) {
  Archive::Named<Archive::View> arrays;
  for (const auto& item : state) {
    const py::handle name = item.first, value = item.second;
    const auto take = [&]<class T>(T) {
      if (!py::isinstance<py::array_t<T>>(value)) return;
      const Array<T> array(py::reinterpret_borrow<py::object>(value));
      arrays[py::str(name)] = Archive::View<T>(array.data(), array.size());
      owners.push_back(array);
    };
    take(double{});
    take(float{});
    take(int32_t{});
    take(int64_t{});
    take(uint8_t{});
  }
  return Archive(std::move(arrays));
}

// `_get_state` takes `data` as `save` does.
template <class Bound>
void def_state(Bound& bound) {
  using Self = typename Bound::type;
  bound.def(
      "_get_state",
      [](Self& self, std::optional<bool> data) {
        const BusyGuard guard(self.busy);
        Archive archive(!data   ? Keep::experience
                        : *data ? Keep::everything
                                : Keep::nothing,
                        InterruptCheck(check_signals));
        self.serialize(archive);
        return to_dict(archive);
      },
      "data"_a = true);
  bound.def("_set_state", [](Self& self, const py::dict& state) {
    const BusyGuard guard(self.busy);
    std::vector<py::object> owners;
    Archive archive = to_archive(state, owners);
    self.serialize(archive);
  });
}

}  // namespace fastvfa::bindings
