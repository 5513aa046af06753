// Gives a bound class `_get_state` and `_set_state`, over its `serialize`.
#pragma once

#include <pybind11/stl.h>

#include "arguments.hpp"
#include "fastvfa/base/archive.hpp"
#include "threads.hpp"

namespace fastvfa::bindings {

// The objects whose large blocks a save reads in place. They stay busy until `close`, so that what
// is written is their state at one moment. Other threads wait for that, and do not fail.
class Loans {
 public:
  static constexpr size_t kLeastBytes = 1 << 20;  // A smaller block is copied, so nobody waits.

  // The loans that this thread's `_get_state` adds to, if any.
  static inline thread_local Loans* current = nullptr;

  Loans() = default;
  Loans(const Loans&) = delete;
  ~Loans() { close(); }

  py::object during(const py::function& work) {
    const auto restore = [earlier = std::exchange(current, this)](Loans*) { current = earlier; };
    const std::unique_ptr<Loans, decltype(restore)> scope(this, restore);
    return work();
  }

  void add(py::object lender, bool& busy) {
    lenders_.emplace_back(std::move(lender), &busy);
    being_saved[&busy] = std::this_thread::get_id();
    busy = true;
  }

  void close() {
    for (const auto& [lender, busy] : lenders_) {
      being_saved.erase(busy);
      *busy = false;
    }
    std::exchange(lenders_, {}).clear();
  }

 private:
  std::vector<std::pair<py::object, bool*>> lenders_;
};

// An array over the block's own memory, which it keeps alive.
inline py::array view_of(const SharedBlock& block, size_t size) {
  const py::capsule owner(new SharedBlock(block),
                          [](void* kept) { delete static_cast<SharedBlock*>(kept); });
  return py::array_t<uint8_t>(size, reinterpret_cast<uint8_t*>(block.get()), owner);
}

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
      [](const py::object& object, std::optional<bool> data) {
        Self& self = object.cast<Self&>();
        py::dict lent, state;
        {
          const BusyGuard guard(self.busy);
          Archive archive(!data   ? Keep::experience
                          : *data ? Keep::everything
                                  : Keep::nothing,
                          InterruptCheck(check_signals));
          archive.set_transfer([&](const std::string& name, const SharedBlock& block, size_t size) {
            if (!Loans::current || size < Loans::kLeastBytes) return false;
            lent[name.c_str()] = view_of(block, size);
            return true;
          });
          self.serialize(archive);
          state = to_dict(archive);
          state.attr("update")(lent);
        }
        if (!lent.empty()) Loans::current->add(object, self.busy);
        return state;
      },
      "data"_a = true);
  bound.def("_set_state", [](Self& self, const py::dict& state) {
    const BusyGuard guard(self.busy);
    std::vector<py::object> owners;
    Archive archive = to_archive(state, owners);
    // In place of a block's array, `state` may have an object that can read it from a file.
    archive.set_transfer([&](const std::string& name, const SharedBlock& block, size_t size) {
      const py::object saved = state.attr("get")(name);
      if (!py::hasattr(saved, "read_into")) return false;
      Archive::check(saved.attr("size").cast<size_t>() == size, name);
      saved.attr("read_into")(view_of(block, size));
      return true;
    });
    self.serialize(archive);
  });
}

}  // namespace fastvfa::bindings
