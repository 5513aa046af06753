// The feature maps.
#include <pybind11/stl.h>

#include "fast_method.hpp"
#include "fastvfa/base/parallel.hpp"
#include "fastvfa/features/encoder.hpp"
#include "fastvfa/features/maps.hpp"
#include "objects.hpp"

namespace fastvfa::bindings {
namespace {

using Integers = std::vector<int64_t>;

template <class T>
py::array_t<T> new_rows(size_t rows, size_t width, bool single, bool zeroed) {
  require_memory(static_cast<double>(rows) * width * sizeof(T), "the result",
                 "encode fewer rows at a time");
  const py::tuple shape = single ? py::tuple(py::make_tuple(width)) : py::make_tuple(rows, width);
  return py::module_::import("numpy").attr(zeroed ? "zeros" : "empty")(shape, py::dtype::of<T>());
}

// Reads one observation or a batch, and calls `one` or `many`. Threads may share a map, so its
// reader and buffer are used only on the path that holds the GIL throughout.
template <class One, class Many>
py::object encode(FeaturesObject& self, py::handle value, One one, Many many) {
  if (!self.reading) {
    const BusyGuard guard(self.reading);
    if (const auto obs = self.reader.read_quickly(value)) return one(*obs);
  }
  return many(read_batch(value, self.reader.input(), "obs"));
}

py::object dense(FeaturesObject& self, const Arguments& arguments) {
  const Features& map = *self.map;
  const auto one = [&](const Observation& obs) {
    map.encode(obs, self.encoded);
    py::array_t<double> out(map.n_features());
    std::fill_n(out.mutable_data(), out.size(), 0.0);
    self.encoded.add_to(out.mutable_data());
    return out;
  };
  return encode(self, arguments[0], one, [&](const Batch& batch) {
    auto out = new_rows<double>(batch.rows.rows, map.n_features(), batch.single,
                                map.traits().layout != Layout::dense);
    run_released([&, data = out.mutable_data()](InterruptCheck& interrupts) {
      dense_rows(map, batch.rows, data, interrupts);
    });
    return out;
  });
}

py::object indices(FeaturesObject& self, const Arguments& arguments) {
  const Features& map = *self.map;
  if (map.traits().layout != Layout::binary) {
    throw py::type_error("only binary features have indices; call features(obs) for their values");
  }
  const auto one = [&](const Observation& obs) {
    map.encode(obs, self.encoded);
    py::array out =
        empty_array(py::dtype::of<int32_t>(), std::array{py::ssize_t{self.encoded.count}});
    std::copy_n(self.encoded.indices, self.encoded.count,
                static_cast<int32_t*>(out.mutable_data()));
    return out;
  };
  return encode(self, arguments[0], one, [&](const Batch& batch) {
    const bool sparse = map.traits().input.kind == InputSpec::Kind::sparse;
    require(!sparse || !batch.rows.values.data, "obs carries values, so it has no binary indices");
    const size_t width = map.traits().capacity + (sparse ? batch.rows.width : 0);
    auto out = new_rows<int32_t>(batch.rows.rows, width, batch.single, false);
    run_released([&, data = out.mutable_data()](InterruptCheck& interrupts) {
      index_rows(map, batch.rows, data, interrupts);
    });
    return out;
  });
}

// Returns the values, the column indices and the row offsets of a batch's features, as SciPy's
// compressed sparse rows take them.
py::tuple sparse_rows(FeaturesObject& self, py::handle obs) {
  const Features& map = *self.map;
  const Batch batch = read_batch(obs, self.reader.input(), "obs");
  require_memory(24.0 * batch.rows.rows * map.traits().capacity, "the features",
                 "use fewer rows or fewer features");
  std::vector<double> values;
  std::vector<int32_t> columns;
  std::vector<int64_t> offsets{0};
  const auto append = [&](size_t, const FeatureRows& block) {
    for (size_t row = 0; row < block.count; ++row) {
      const FeatureVector x = block.row(row);
      for (int at = 0; at < x.count; ++at) {
        values.push_back(x.value(at));
        columns.push_back(x.index(at));
      }
      offsets.push_back(std::ssize(values));
    }
  };
  run_released([&](InterruptCheck& interrupts) {
    for_each_block(map, batch.rows, {0, batch.rows.rows}, {}, interrupts, append);
  });
  return py::make_tuple(to_array(std::move(values)), to_array(std::move(columns)),
                        to_array(std::move(offsets)));
}

Integers shape(const py::array& array) { return {array.shape(), array.shape() + array.ndim()}; }

Bounds bounds(const Array<double>& low, const Array<double>& high) {
  return {shape(low), to_vector(low), to_vector(high)};
}

}  // namespace

void bind_features(py::module_& module) {
  module.def(
      "read_rows",
      [](py::handle rows, const char* name, py::handle layout) {
        return read_rows(rows, name, read_layout(layout).get());
      },
      "rows"_a, "name"_a, "layout"_a = py::none());
  module.def("layout_of_rows", [](py::handle rows, const char* name) {
    return write_layout(layout_of_rows(rows, name));
  });
  module.def("read_layout", [](py::handle layout) { return write_layout(read_layout(layout)); });
  module.def("thread_count", &thread_count);
  module.def("set_thread_count", &set_thread_count);
  py::classh<Features>(module, "FeatureMap");

  py::classh<FeaturesObject> features(module, "Features");
  features.def(py::init<FeaturesPtr>())
      .def_property_readonly(
          "n_features", [](const FeaturesObject& self) { return self.map->n_features(); },
          "The length of the feature vector.");
  def_fast<dense>(features, "features", "features($self, obs)");
  def_fast<indices>(features, "indices", "indices($self, obs)");
  module.def("sparse_rows", &sparse_rows);

  module.def("tile_coder", [](const Array<double>& low, const Array<double>& high, Integers tiles,
                              int64_t tilings, Integers wrap, std::vector<Integers> groups,
                              std::optional<int64_t> size) {
    return tile_coder(bounds(low, high), {tiles, tilings, wrap, groups, size});
  });
  module.def("one_hot", [](const Array<int64_t>& counts, const Array<int64_t>& start) {
    return one_hot(shape(counts), to_vector(counts), to_vector(start));
  });
  module.def("lookup", [](const Array<double>& states, const Integers& ordered) {
    require(states.ndim() > 0, "states must be a list of states, got one number");
    return lookup({states.shape() + 1, states.shape() + states.ndim()}, to_vector(states), ordered);
  });
  module.def("fourier", [](const Array<double>& low, const Array<double>& high, int64_t order) {
    return fourier(bounds(low, high), order);
  });
  module.def("polynomial", [](const Array<double>& low, const Array<double>& high, int64_t degree) {
    return polynomial(bounds(low, high), degree);
  });
  module.def("radial_basis", [](const Array<double>& centers, const Array<double>& width) {
    return radial_basis(shape(width), to_vector(centers), to_vector(width));
  });
  module.def("check_bounds", [](const Array<double>& low, const Array<double>& high) {
    checked_input(bounds(low, high));
  });
  module.def("dense_input", &dense_input);
  module.def("sparse_input", &sparse_input);
  module.def("action_input", &action_input);
  module.def("bias", &bias);
  module.def("input_size",
             [](const FeaturesObject& self) { return self.map->traits().input.size(); });
  module.def("concat", [](const std::vector<FeaturesObject*>& parts) {
    std::vector<FeaturesPtr> maps;
    for (const FeaturesObject* part : parts) maps.push_back(part->map);
    return concat(std::move(maps));
  });
}

}  // namespace fastvfa::bindings
