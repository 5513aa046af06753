// The learners on networks: the native one, or one that Python supplies.
#include <pybind11/native_enum.h>
#include <pybind11/stl.h>

#include <cstring>

#include "fastvfa/rules/dqn.hpp"
#include "fastvfa/rules/neural_td.hpp"
#include "fastvfa/rules/pqn.hpp"
#include "fastvfa/rules/stream_q.hpp"
#include "objects.hpp"

namespace fastvfa::bindings {
namespace {

// Calls the methods of `head`, such as the PyTorch one, taking the GIL for each.
class PythonNetwork final : public QNetwork {
 public:
  PythonNetwork(py::object head, const NetworkInput& input, py::ssize_t n_actions)
      : head_(std::move(head)),
        row_({static_cast<py::ssize_t>(input.size())}, input.type == NetworkInput::Type::uint8
                                                           ? py::dtype::of<uint8_t>()
                                                           : py::dtype::of<float>()),
        n_actions_(n_actions),
        n_weights_(head_.attr("n_weights").cast<size_t>()) {}

  void values(Copy copy, const std::byte* rows, size_t count, float* out) override {
    const py::gil_scoped_acquire gil;
    take(head_.attr("values")(static_cast<int>(copy), give(rows, count)), count, out);
  }

  void values_to_train(const std::byte* rows, size_t count, float* out) override {
    const py::gil_scoped_acquire gil;
    take(head_.attr("values_to_train")(give(rows, count)), count, out);
    trained_rows_ = static_cast<py::ssize_t>(count);
  }

  void descend(const float* gradients, double learning_rate, double share) override {
    const py::gil_scoped_acquire gil;
    head_.attr("descend")(Array<float>({trained_rows_, n_actions_}, gradients), learning_rate,
                          share);
  }

  void start_training() override { call("start_training"); }
  void update_target() override { call("update_target"); }
  void reset() override { call("reset"); }

  size_t n_weights() const override { return n_weights_; }

  void get_weights(std::span<double> out) override {
    const Array<double> weights(head_.attr("get_weights")());
    require_shape(weights, {std::ssize(out)}, "the network's weights");
    std::copy_n(weights.data(), out.size(), out.data());
  }

  void set_weights(std::span<const double> weights) override {
    head_.attr("set_weights")(Array<double>(weights.size(), weights.data()));
  }

 private:
  void call(const char* method) {
    const py::gil_scoped_acquire gil;
    head_.attr(method)();
  }

  // Copies the input into an array that the Python network may keep or change.
  py::array give(const std::byte* rows, size_t count) {
    py::array array = row_.empty(static_cast<py::ssize_t>(count));
    std::memcpy(array.mutable_data(), rows, count * row_.bytes());
    return array;
  }

  void take(const py::object& result, size_t count, float* out) const {
    const Array<float> values(result);
    require_shape(values, {static_cast<py::ssize_t>(count), n_actions_}, "the network's output");
    std::copy_n(values.data(), values.size(), out);
  }

  py::object head_;
  Column row_;
  py::ssize_t n_actions_, trained_rows_ = 0;
  size_t n_weights_;
};

// The native network for supervised learning, where Python supplies the gradient of the loss.
class Perceptron {
 public:
  Perceptron(int64_t n_inputs, int64_t n_outputs, const NetworkOptions& options)
      : network_(native_q_network({{n_inputs}, NetworkInput::Type::float32}, n_outputs, options,
                                  kMaxGradNorm)),
        n_inputs_(n_inputs),
        n_outputs_(n_outputs) {}

  // Uses the averaged parameters, in batches that stay in the cache.
  py::array_t<float> outputs(const Array<float>& inputs) {
    py::array_t<float> out = outputs_for(inputs);
    for (py::ssize_t first = 0; first < out.shape(0); first += kBatch) {
      network_->values(QNetwork::Copy::average, bytes(inputs, first),
                       std::min(kBatch, out.shape(0) - first), out.mutable_data(first));
    }
    return out;
  }

  py::array_t<float> outputs_to_train(const Array<float>& inputs) {
    py::array_t<float> out = outputs_for(inputs);
    require(out.shape(0) > 0, "inputs has no rows");
    network_->values_to_train(bytes(inputs, 0), out.shape(0), out.mutable_data());
    trained_rows_ = out.shape(0);
    return out;
  }

  void descend(const Array<float>& gradients, double learning_rate, double share) {
    require(trained_rows_ > 0, "descend must directly follow outputs_to_train");
    require_shape(gradients, {trained_rows_, n_outputs_}, "gradients");
    network_->descend(gradients.data(), learning_rate, share);
  }

  py::array_t<double> get_weights() {
    std::vector<double> weights(network_->n_weights());
    network_->get_weights(weights);
    return to_array(std::move(weights));
  }

  void set_weights(const Array<double>& weights) {
    require_shape(weights, {static_cast<py::ssize_t>(network_->n_weights())}, "weights");
    const std::span numbers(weights.data(), weights.size());
    check_network_weights(numbers);
    network_->set_weights(numbers);
  }

 private:
  static constexpr double kMaxGradNorm = 10;
  static constexpr py::ssize_t kBatch = 256;

  py::array_t<float> outputs_for(const Array<float>& inputs) {
    const py::ssize_t rows = inputs.ndim() > 0 ? inputs.shape(0) : 0;
    require_shape(inputs, {rows, n_inputs_}, "inputs");
    trained_rows_ = 0;
    return py::array_t<float>({rows, n_outputs_});
  }

  static const std::byte* bytes(const Array<float>& inputs, py::ssize_t row) {
    return reinterpret_cast<const std::byte*>(inputs.data(row));
  }

  std::shared_ptr<QNetwork> network_;
  py::ssize_t n_inputs_, n_outputs_, trained_rows_ = 0;
};

}  // namespace

void bind_networks(py::module_& module) {
  py::class_<NetworkInput>(module, "NetworkInput")
      .def(py::init([](const std::vector<int64_t>& shape, bool bytes,
                       const std::vector<std::array<int64_t, 3>>& rows) {
        std::vector<NetworkInput::Label> labels;
        for (const auto& [dimension, start, count] : rows)
          labels.push_back({dimension, start, count});
        return NetworkInput(shape, bytes ? NetworkInput::Type::uint8 : NetworkInput::Type::float32,
                            labels);
      }))
      .def(py::init([](const FeaturesObject& features) { return NetworkInput(features.map); }))
      .def_property_readonly("size", &NetworkInput::size);
  py::class_<Picture>(module, "Picture").def(py::init<int64_t, int64_t, int64_t, int64_t, bool>());
  py::class_<Filters>(module, "Filters").def(py::init<int64_t, int64_t, int64_t>());
  py::class_<NetworkOptions>(module, "NetworkOptions")
      .def(py::init<>())
      .def_readwrite("picture", &NetworkOptions::picture)
      .def_readwrite("convolutions", &NetworkOptions::convolutions)
      .def_readwrite("hidden", &NetworkOptions::hidden)
      .def_readwrite("normalizes_hidden", &NetworkOptions::normalizes_hidden)
      .def_readwrite("normalizes_convolutions", &NetworkOptions::normalizes_convolutions)
      .def_readwrite("normalize", &NetworkOptions::normalize)
      .def_readwrite("dueling", &NetworkOptions::dueling)
      .def_readwrite("seed", &NetworkOptions::seed)
      .def_readwrite("starts_at_zero", &NetworkOptions::starts_at_zero)
      .def_readwrite("initial_density", &NetworkOptions::initial_density);

  py::class_<Perceptron>(module, "Perceptron")
      .def(py::init<int64_t, int64_t, const NetworkOptions&>())
      .def("outputs", &Perceptron::outputs)
      .def("outputs_to_train", &Perceptron::outputs_to_train)
      .def("descend", &Perceptron::descend)
      .def("get_weights", &Perceptron::get_weights)
      .def("set_weights", &Perceptron::set_weights);

  py::classh<QNetwork>(module, "QNetwork");
  module.def("native_q_network", &native_q_network);
  module.def("python_q_network", [](py::object head, const NetworkInput& input, int64_t n_actions) {
    return std::shared_ptr<QNetwork>(new PythonNetwork(std::move(head), input, n_actions));
  });

  py::native_enum<Loss>(module, "Loss", "enum.Enum")
      .value("squared", Loss::squared)
      .value("huber", Loss::huber)
      .finalize();
  py::class_<DqnOptions>(module, "DqnOptions")
      .def(py::init<Schedule, int64_t, int64_t, int64_t, int64_t, std::optional<int64_t>, int64_t,
                    int64_t, bool, int64_t, bool, bool, Loss, double, bool>(),
           "learning_rate"_a, "batch_size"_a, "buffer_size"_a, "learning_starts"_a,
           "target_update_interval"_a, "train_freq"_a, "gradient_steps"_a, "n_step"_a,
           "n_step_on_logs"_a, "frame_stack"_a, "double"_a, "prioritized"_a, "loss"_a,
           "averaging"_a, "average_reward"_a);
  module.def("dqn",
             [](const NetworkInput& input, const std::vector<int64_t>& branches,
                std::shared_ptr<QNetwork> network, const DqnOptions& options,
                const Random::Words& generator) -> RulePtr {
               return std::make_shared<Dqn>(input, Branches(branches), std::move(network), options,
                                            Random(generator));
             });
  py::class_<PqnOptions>(module, "PqnOptions")
      .def(py::init<Schedule, double, int64_t, int64_t, int64_t, double, bool>(), "learning_rate"_a,
           "lam"_a, "rollout_size"_a, "batch_size"_a, "epochs"_a, "averaging"_a,
           "average_reward"_a);
  module.def("pqn",
             [](const NetworkInput& input, const std::vector<int64_t>& branches,
                std::shared_ptr<QNetwork> network, const PqnOptions& options,
                const Random::Words& generator) -> RulePtr {
               return std::make_shared<Pqn>(input, Branches(branches), std::move(network), options,
                                            Random(generator));
             });
  module.def("pqn_train", [](LearnerObject& self) {
    const BusyGuard guard(self.busy);
    Pqn& pqn = self.rule_as<Pqn>();
    run_released([&](InterruptCheck&) { pqn.train(self.learner.steps()); });
  });
  module.def("stream_q",
             [](const NetworkInput& input, const std::vector<int64_t>& branches,
                const NetworkOptions& network, const TdOptions& options, double averaging) {
               return stream_q(input, Branches(branches), network, options, averaging);
             });
  module.def("neural_td",
             [](const NetworkInput& input, const NetworkOptions& network,
                const TdOptions& options) { return neural_td(input, network, options); });
  module.def("expect_targets", [](LearnerObject& self, const Array<double>& values,
                                  double mean_error) {
    const BusyGuard guard(self.busy);
    require(values.size() > 0, "there are no values");
    self.rule_as<TargetFitting>().expect_targets(
        {values.data(), static_cast<size_t>(values.size())}, mean_error, self.learner.steps() == 0);
  });
  module.def("network_updates", [](LearnerObject& self) {
    if (!self.busy) {
      const BusyGuard guard(self.busy);
      self.settle();
    }
    return self.rule_as<NetworkRule>().updates();
  });
  module.def("dqn_train", [](LearnerObject& self, int64_t updates) {
    const BusyGuard guard(self.busy);
    Dqn& dqn = self.rule_as<Dqn>();
    run_released(
        [&](InterruptCheck& interrupts) { dqn.train(updates, self.learner.steps(), interrupts); });
  });
}

}  // namespace fastvfa::bindings
