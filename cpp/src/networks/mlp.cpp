#include "networks/mlp.hpp"

#include <numeric>

#include "fastvfa/base/random.hpp"

namespace fastvfa {
namespace {

// The three copies, the gradient, Adam's two moments and a transpose.
constexpr double kBytesPerParameter = 7 * sizeof(float);

float* with_room(Table<float>& table, size_t size) {
  if (table.size() < size) {
    require_memory(4.0 * size, "a layer's values", "use smaller layers or batches");
    table.resize(size);
  }
  return table.data();
}

float mean_of(const float* values, size_t count) {
  return std::accumulate(values, values + count, 0.0f) / static_cast<float>(count);
}

}  // namespace

Mlp::Mlp(const NetworkInput& input, int64_t n_outputs, const MlpOptions& options)
    : normalizer_(input, options.normalize),
      n_outputs_(n_outputs),
      dueling_(options.dueling),
      starts_at_zero_(options.starts_at_zero),
      seed_(options.seed) {
  require_between(n_outputs, 1, 1e6, "n_actions");
  require(options.hidden.size() <= 100, "hidden has ", options.hidden.size(),
          " layers, and the limit is 100");
  std::vector<int64_t> widths = options.hidden;
  for (const int64_t width : widths) require_between(width, 1, 1e6, "each width in hidden");
  widths.push_back(n_outputs + dueling_);  // the state's value comes after the advantages

  size_t inputs = input.size();
  for (const size_t outputs : widths) {
    const Layer& layer = layers_.emplace_back(Layer{inputs, outputs, size_});
    size_ = layer.bias() + layer.width();
    n_parameters_ += (inputs + 1) * outputs;
    inputs = outputs;
  }
  require_memory(kBytesPerParameter * size_, "the network", "use smaller hidden layers");
  activations_.resize(layers_.size() + 1);
}

template <class Visit>
void Mlp::for_each_parameter(Visit visit) const {
  for (const Layer& layer : layers_) {
    for (size_t row = 0; row <= layer.inputs; ++row) {
      const size_t first = row < layer.inputs ? layer.first + row * layer.width() : layer.bias();
      for (size_t at = first; at < first + layer.outputs; ++at) visit(layer, at);
    }
  }
}

Parameters Mlp::initial_parameters() const {
  Parameters parameters = zeros();
  Random random(seed_);
  for_each_parameter([&](const Layer& layer, size_t at) {
    if (starts_at_zero_ && &layer == &layers_.back()) return;
    parameters[at] = static_cast<float>(random.uniform(-1, 1) / std::sqrt(layer.inputs));
  });
  return parameters;
}

void Mlp::forward(const Parameters& parameters, const std::byte* rows, size_t count, float* out) {
  size_t stride = layers_[0].inputs;
  normalizer_.apply(rows, count, with_room(activations_[0], count * stride));
  for (size_t i = 0; i < layers_.size(); ++i) {
    const Layer& layer = layers_[i];
    multiply<float>({.a = activations_[i].data(),
                     .a_row = stride,
                     .a_column = 1,
                     .b = &parameters[layer.first],
                     .c = with_room(activations_[i + 1], count * layer.width()),
                     .rows = count,
                     .depth = layer.inputs,
                     .columns = layer.width(),
                     .bias = &parameters[layer.bias()],
                     .rectify = i + 1 < layers_.size()});
    stride = layer.width();
  }
  count_ = count;
  const float unit = normalizer_.output();
  for (const float* last = activations_.back().data(); count > 0; --count, last += stride) {
    const float level = dueling_ ? last[n_outputs_] - mean_of(last, n_outputs_) : 0;
    for (size_t a = 0; a < n_outputs_; ++a) *out++ = unit * (last[a] + level);
  }
}

void Mlp::backward(const Parameters& parameters, const float* gradients, Parameters& gradient) {
  const size_t width = layers_.back().width();
  float* last = with_room(output_gradients_, count_ * width);
  const float per_unit = normalizer_.output() == 0 ? 0 : 1 / normalizer_.output();
  std::fill_n(last, count_ * width, 0.0f);
  for (size_t row = 0; row < count_; ++row, last += width, gradients += n_outputs_) {
    const float mean = dueling_ ? mean_of(gradients, n_outputs_) : 0;
    for (size_t a = 0; a < n_outputs_; ++a) last[a] = per_unit * (gradients[a] - mean);
    if (dueling_) last[n_outputs_] = per_unit * mean * n_outputs_;
  }

  for (size_t i = layers_.size(); i-- > 0;) {
    const Layer& layer = layers_[i];
    const size_t stride = i == 0 ? layer.inputs : padded(layer.inputs);
    Product<float> product{.a = activations_[i].data(),
                           .a_row = 1,
                           .a_column = stride,
                           .b = output_gradients_.data(),
                           .c = &gradient[layer.first],
                           .rows = layer.inputs,
                           .depth = count_,
                           .columns = layer.width()};
    multiply(product);

    // A bias is the weight of an input that is always 1.
    const float one = 1;
    product.a = &one;
    product.a_column = 0;
    product.c = &gradient[layer.bias()];
    product.rows = 1;
    multiply(product);
    if (i == 0) break;

    transpose(&parameters[layer.first], stride, layer.width(),
              with_room(transposed_, stride * layer.width()));
    multiply<float>({.a = output_gradients_.data(),
                     .a_row = layer.width(),
                     .a_column = 1,
                     .b = transposed_.data(),
                     .c = with_room(input_gradients_, count_ * stride),
                     .rows = count_,
                     .depth = layer.outputs,
                     .columns = stride,
                     .gate = activations_[i].data()});
    std::swap(output_gradients_, input_gradients_);
  }
}

void Mlp::get_weights(const Parameters& parameters, std::span<double> out) const {
  normalizer_.get_weights(out.data());
  double* next = out.data() + normalizer_.n_weights();
  for_each_parameter([&](const Layer&, size_t at) { *next++ = parameters[at]; });
}

void Mlp::set_weights(std::span<const double> weights, Parameters& parameters) {
  normalizer_.set_weights(weights.data());
  const double* next = weights.data() + normalizer_.n_weights();
  for_each_parameter(
      [&](const Layer&, size_t at) { parameters[at] = static_cast<float>(*next++); });
}

void Mlp::serialize(Archive& archive, const std::string& name, Parameters& parameters) const {
  std::vector<float> plain;
  for_each_parameter([&](const Layer&, size_t at) { plain.push_back(parameters[at]); });
  archive.fixed(name, std::span(plain));
  const float* next = plain.data();
  for_each_parameter([&](const Layer&, size_t at) { parameters[at] = *next++; });
}

}  // namespace fastvfa
