#include "networks/layers.hpp"

#include <numeric>

#include "fastvfa/base/random.hpp"

namespace fastvfa {
namespace {

// The three copies, the gradient, Adam's two moments and a transpose.
constexpr double kBytesPerParameter = 7 * sizeof(float);

// Skipping zeros pays in a layer with this many inputs, if at most this share of them are not zero.
constexpr size_t kFewestSparseInputs = 128;
constexpr double kDensestSparseLayer = 0.55, kDensestSparsePicture = 0.4;

float mean_of(const float* values, size_t count) {
  return std::accumulate(values, values + count, 0.0f) / static_cast<float>(count);
}

}  // namespace

Layers::Layers(const NetworkInput& input, int64_t n_outputs, const NetworkOptions& options)
    : normalizer_(input, options), options_(options), n_outputs_(n_outputs) {
  require_between(n_outputs, 1, 1e6, "n_actions");
  require(options.hidden.size() <= 100, "hidden has ", options.hidden.size(),
          " layers, and the limit is 100");
  require(options.convolutions.size() <= 20, "convolutions has ", options.convolutions.size(),
          " layers, and the limit is 20");

  Picture picture = options.picture;
  for (const Filters& filters : options.convolutions) {
    Convolution convolution(picture, !layers_.empty(), filters);
    const size_t rows = convolution.patch_size();
    picture = convolution.output();
    add({.rows = rows,
         .group_size = rows,
         .group_pitch = rows,
         .outputs = static_cast<size_t>(filters.count),
         .positions = convolution.positions(),
         .has_bias = options.normalizes_convolutions,
         .convolution = std::move(convolution)},
        options.normalizes_convolutions);
  }

  std::vector<int64_t> widths = options.hidden;
  for (const int64_t width : widths) require_between(width, 1, 1e6, "each width in hidden");
  widths.push_back(n_outputs + options.dueling);  // the state's value comes after the advantages
  for (size_t at = 0; at < widths.size(); ++at) {
    const Layer* last = layers_.empty() ? nullptr : &layers_.back();
    const size_t size = last ? last->outputs : input.size(), pitch = last ? last->width() : size;
    add({.rows = (last ? last->positions : 1) * pitch,
         .group_size = size,
         .group_pitch = pitch,
         .outputs = static_cast<size_t>(widths[at])},
        options.normalizes_hidden && at + 1 < widths.size());
  }
  layers_[0].input_size = input.size();
  require_memory(kBytesPerParameter * size_, "the network", "use smaller hidden layers");
}

void Layers::add(Layer layer, bool normalized) {
  if (!layers_.empty()) layer.input_size = layers_.back().positions * layers_.back().width();
  if (normalized) layer.norm.emplace(layer.positions, layer.outputs);
  layer.first = size_;
  size_ = layer.gains() + 2 * normalized * layer.width();
  n_parameters_ += (layer.fan_in() + layer.has_bias + 2 * normalized) * layer.outputs;
  layers_.push_back(std::move(layer));
}

template <class Visit>
void Layers::for_each_parameter(Visit visit) const {
  for (const Layer& layer : layers_) {
    const auto visit_row = [&](Role role, size_t first) {
      for (size_t at = first; at < first + layer.outputs; ++at) visit(layer, role, at);
    };
    for (size_t row = 0; row < layer.rows; ++row) {
      if (row % layer.group_pitch >= layer.group_size) continue;
      visit_row(Role::weight, layer.first + row * layer.width());
    }
    if (layer.has_bias) visit_row(Role::bias, layer.bias());
    if (!layer.norm) continue;
    visit_row(Role::gain, layer.gains());
    visit_row(Role::offset, layer.gains() + layer.width());
  }
}

Parameters Layers::initial_parameters() const {
  Parameters parameters = zeros();
  Random random(options_.seed);
  for_each_parameter([&](const Layer& layer, Role role, size_t at) {
    if (role == Role::gain) parameters[at] = 1;
    if (role == Role::gain || role == Role::offset) return;
    if (options_.starts_at_zero && &layer == &layers_.back()) return;
    if (options_.initial_density < 1 &&
        (role == Role::bias || random.uniform() >= options_.initial_density)) {
      return;
    }
    parameters[at] = static_cast<float>(random.uniform(-1, 1) / std::sqrt(layer.fan_in()));
  });
  return parameters;
}

void Layers::forward(Layer& layer, const float* parameters, float* out, bool rectifies) {
  const float* inputs = layer.inputs.data();
  layer.is_sparse = false;
  if (layer.convolution || layer.rows >= kFewestSparseInputs) {
    layer.nonzeros.find(inputs, count_, layer.input_size);
    layer.is_sparse = layer.nonzeros.density() <=
                      (layer.convolution ? kDensestSparsePicture : kDensestSparseLayer);
  }
  const float* bias = layer.has_bias ? parameters + layer.bias() : nullptr;
  if (layer.convolution) {
    layer.convolution->forward({inputs, count_, layer.is_sparse ? &layer.nonzeros : nullptr},
                               parameters + layer.first, bias, out);
    if (!layer.norm) rectify(out, count_ * layer.positions * layer.width());
  } else {
    const Product<float> product{.a = inputs,
                                 .a_row = layer.input_size,
                                 .a_column = 1,
                                 .b = parameters + layer.first,
                                 .c = out,
                                 .rows = count_,
                                 .depth = layer.rows,
                                 .columns = layer.width(),
                                 .bias = bias,
                                 .rectify = rectifies && !layer.norm};
    layer.is_sparse ? multiply(product, layer.nonzeros) : multiply(product);
  }
  if (layer.norm) layer.norm->forward(parameters + layer.gains(), out, count_);
}

void Layers::forward(const Parameters& parameters, const std::byte* rows, size_t count,
                     float* out) {
  count_ = count;
  normalizer_.apply(rows, count, with_room(layers_[0].inputs, count * layers_[0].input_size));
  for (size_t i = 0; i < layers_.size(); ++i) {
    Layer& layer = layers_[i];
    const bool is_last = i + 1 == layers_.size();
    Table<float>& outputs = is_last ? outputs_ : layers_[i + 1].inputs;
    forward(layer, parameters.data(), with_room(outputs, count * layer.positions * layer.width()),
            !is_last);
  }
  const float unit = normalizer_.output();
  for (const float* last = outputs_.data(); count > 0; --count, last += layers_.back().width()) {
    const float level = options_.dueling ? last[n_outputs_] - mean_of(last, n_outputs_) : 0;
    for (size_t a = 0; a < n_outputs_; ++a) *out++ = unit * (last[a] + level);
  }
}

void Layers::find_weight_gradient(Layer& layer, float* gradient) {
  Product<float> product{.a = layer.inputs.data(),
                         .a_row = 1,
                         .a_column = layer.input_size,
                         .b = output_gradients_.data(),
                         .c = gradient + layer.first,
                         .rows = layer.rows,
                         .depth = count_,
                         .columns = layer.width()};
  if (layer.convolution) {
    layer.convolution->weight_gradient(
        {product.a, count_, layer.is_sparse ? &layer.nonzeros : nullptr}, product.b, product.c);
  } else if (layer.is_sparse) {
    transposed_nonzeros_.assign_transpose(layer.nonzeros);
    multiply(product, transposed_nonzeros_);
  } else {
    multiply(product);
  }
  if (!layer.has_bias) return;

  // A bias is the weight of an input that is always 1.
  const float one = 1;
  product.a = &one;
  product.a_column = 0;
  product.c = gradient + layer.bias();
  product.rows = 1;
  product.depth = count_ * layer.positions;
  multiply(product);
}

// The inputs come from a ReLU, so the gradient passes back only where they are not zero.
void Layers::find_input_gradient(Layer& layer, const float* parameters) {
  const float *weights = parameters + layer.first, *gradients = output_gradients_.data();
  float* out = with_room(input_gradients_, count_ * layer.input_size);
  if (!layer.convolution && (layer.is_sparse || count_ == 1)) {
    // For one sample, a transpose would take longer than the product.
    if (!layer.is_sparse) layer.nonzeros.find(layer.inputs.data(), 1, layer.input_size);
    return multiply_where(layer.nonzeros, gradients, weights, layer.width(), out);
  }
  float* transposed = with_room(transposed_, padded(layer.rows) * layer.width());
  transpose(weights, padded(layer.rows), layer.width(), transposed);
  if (layer.convolution) {
    return layer.convolution->input_gradient({layer.inputs.data(), count_, nullptr}, gradients,
                                             transposed, out);
  }
  multiply<float>({.a = gradients,
                   .a_row = layer.width(),
                   .a_column = 1,
                   .b = transposed,
                   .c = out,
                   .rows = count_,
                   .depth = layer.outputs,
                   .columns = layer.rows,
                   .gate = layer.inputs.data()});
}

void Layers::backward(const Parameters& parameters, const float* gradients, Parameters& gradient) {
  const size_t width = layers_.back().width();
  float* last = with_room(output_gradients_, count_ * width);
  const float per_unit = normalizer_.output() == 0 ? 0 : 1 / normalizer_.output();
  std::fill_n(last, count_ * width, 0.0f);
  for (size_t row = 0; row < count_; ++row, last += width, gradients += n_outputs_) {
    const float mean = options_.dueling ? mean_of(gradients, n_outputs_) : 0;
    for (size_t a = 0; a < n_outputs_; ++a) last[a] = per_unit * (gradients[a] - mean);
    if (options_.dueling) last[n_outputs_] = per_unit * mean * n_outputs_;
  }

  for (size_t i = layers_.size(); i-- > 0;) {
    Layer& layer = layers_[i];
    if (layer.norm) {
      layer.norm->backward(&parameters[layer.gains()], output_gradients_.data(), count_,
                           &gradient[layer.gains()]);
    }
    find_weight_gradient(layer, gradient.data());
    if (i == 0) break;
    find_input_gradient(layer, parameters.data());
    std::swap(output_gradients_, input_gradients_);
  }
}

void Layers::get_weights(const Parameters& parameters, std::span<double> out) const {
  normalizer_.get_weights(out.data());
  double* next = out.data() + normalizer_.n_weights();
  for_each_parameter([&](const Layer&, Role, size_t at) { *next++ = parameters[at]; });
}

void Layers::set_weights(std::span<const double> weights, Parameters& parameters) {
  normalizer_.set_weights(weights.data());
  const double* next = weights.data() + normalizer_.n_weights();
  for_each_parameter(
      [&](const Layer&, Role, size_t at) { parameters[at] = static_cast<float>(*next++); });
}

void Layers::serialize(Archive& archive, const std::string& name, Parameters& parameters) const {
  std::vector<float> plain;
  for_each_parameter([&](const Layer&, Role, size_t at) { plain.push_back(parameters[at]); });
  archive.fixed(name, std::span(plain));
  const float* next = plain.data();
  for_each_parameter([&](const Layer&, Role, size_t at) { parameters[at] = *next++; });
}

}  // namespace fastvfa
