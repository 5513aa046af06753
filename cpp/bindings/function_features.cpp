// A feature map that passes each observation through a Python function, and then through another
// map.
#include "objects.hpp"

namespace fastvfa::bindings {
namespace {

class FunctionFeatures final : public Features {
 public:
  // `n_active` is the most indices that the function may give to a map with sparse input.
  FunctionFeatures(py::object function, const std::vector<int64_t>& shape, FeaturesPtr map,
                   int64_t n_active)
      : function_(std::move(function)), map_(std::move(map)), n_active_(n_active) {
    require(!map_->traits().per_action, "a function cannot feed an ActionInput");
    require_between(n_active, 0, 1e6, "n_active");
    traits_ = map_->traits();
    traits_.input = {InputSpec::Kind::array, shape};
    traits_.verbatim = false;
    traits_.capacity += n_active;
    if (map_->takes_indices()) traits_.layout = Layout::weighted;
  }

  void check(const Observation& obs) const override {
    with_result(obs, [&](const Observation& result) { map_->check(result); });
  }

  int write(const Observation& obs, int32_t* indices, double* values) const override {
    int count = 0;
    with_result(obs, [&](const Observation& result) {
      count = map_->write(result, indices, values);
      if (!map_->takes_indices()) return;
      if (map_->layout_of(result) == Layout::binary) std::fill_n(values, count, 1.0);
      // Every observation of an array has as many entries, so the rest are filled with zeros.
      for (; std::cmp_less(count, traits_.capacity); ++count) values[count] = indices[count] = 0;
    });
    return count;
  }

 private:
  template <class Use>
  void with_result(const Observation& obs, Use use) const {
    const py::gil_scoped_acquire gil;
    const py::object given = function_(Array<double>(traits_.input.shape, obs.values.data()));
    // Threads share a map, and may take turns while a result is being read.
    ObservationReader reader(map_->traits().input);
    try {
      const Observation result = reader.read(given, "its result");
      require(result.indices.size() <= n_active_, "its result has ", result.indices.size(),
              " indices, but n_active is ", n_active_);
      use(result);
    } catch (const std::invalid_argument& error) {
      refuse("the feature function: ", std::string(error.what()));
    }
  }

  py::object function_;
  FeaturesPtr map_;
  size_t n_active_;
};

}  // namespace

void bind_function_features(py::module_& module) {
  module.def("function_features", [](py::object function, const std::vector<int64_t>& shape,
                                     const FeaturesObject& map, int64_t n_active) {
    return FeaturesPtr(new FunctionFeatures(std::move(function), shape, map.map, n_active));
  });
  module.def("takes_indices", [](const FeaturesObject& self) { return self.map->takes_indices(); });
}

}  // namespace fastvfa::bindings
