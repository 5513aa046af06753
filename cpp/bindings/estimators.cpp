// The learning rules.
#include <pybind11/native_enum.h>

#include "fastvfa/td/td.hpp"
#include "objects.hpp"
#include "threads.hpp"

namespace fastvfa::bindings {

void bind_estimators(py::module_& module) {
  py::native_enum<Trace>(module, "Trace", "enum.Enum")
      .value("accumulating", Trace::accumulating)
      .value("replacing", Trace::replacing)
      .value("dutch", Trace::dutch)
      .finalize();
  py::native_enum<Target>(module, "Target", "enum.Enum")
      .value("sampled", Target::sampled)
      .value("expected", Target::expected)
      .value("greatest", Target::greatest)
      .finalize();
  py::native_enum<StepSize::Kind>(module, "StepKind", "enum.Enum")
      .value("absolute", StepSize::Kind::absolute)
      .value("relative", StepSize::Kind::relative)
      .value("per_visit", StepSize::Kind::per_visit)
      .finalize();
  py::class_<StepSize>(module, "StepSize").def(py::init<Schedule, StepSize::Kind>());

  module.def("td_estimator",
             [](const FeaturesObject& features, int64_t n_actions, StepSize alpha, double lam,
                Trace trace, Target target) -> std::shared_ptr<Estimator> {
               return td_estimator(features.map, n_actions, {alpha, lam, trace, target});
             });
  module.def("set_alpha", [](LearnerObject& self, const StepSize& alpha) {
    const Claim claim(self.busy);
    dynamic_cast<TdEstimator&>(self.learner.estimator()).set_alpha(alpha);
  });
}

}  // namespace fastvfa::bindings
