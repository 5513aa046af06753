#include <algorithm>
#include <cstring>

#include "fastvfa/features/encoder.hpp"
#include "fastvfa/networks/network.hpp"
#include "features/checks.hpp"

namespace fastvfa {
namespace {

// Rows of a batch go through the network in pieces of about this size.
constexpr size_t kPieceBytes = 4 << 20, kMostPieceRows = 256;

// Passes the observation through, with its labels one-hot coded. It checks that the network's input
// type can hold each number.
class RawObservation final : public Features {
 public:
  RawObservation(const std::vector<int64_t>& shape, bool bytes,
                 std::vector<NetworkInput::Label> labels)
      : bytes_(bytes), labels_(std::move(labels)) {
    double size = 1;
    for (const int64_t length : shape) size *= static_cast<double>(std::max<int64_t>(length, 0));
    require_between(size, 1, kMostActive, "the size of obs_shape");
    double inputs = size;
    for (int64_t last = -1; const auto& [dimension, start, count] : labels_) {
      require(dimension > last && dimension < size && count > 0,
              "labels must hold (dimension, start, count), by rising dimension of the observation");
      last = dimension;
      inputs += static_cast<double>(count - 1);
    }
    const int width = checked_count(inputs, kMostActive, "a network takes them all as input");
    traits_ = {.input = {InputSpec::Kind::array, shape},
               .n_features = width,
               .capacity = static_cast<size_t>(width),
               .unit = false};
  }

  void check(const Observation& obs) const override {
    if (bytes_) {
      // Adding 2^52 rounds to a whole number.
      check_dimensions(
          obs.values,
          "a whole number from 0 to 255, as the observation space or obs_dtype calls for bytes",
          [](double x) { return (x >= 0) & (x <= 255) & (x + 0x1p52 - 0x1p52 == x); });
    } else {
      check_dimensions(obs.values, "a finite number within ±1e15",
                       [](double x) { return std::abs(x) <= kLargestNetworkNumber; });
    }
    for (const auto& label : labels_) index_of(label, obs);
  }

  void check_rows(const Rows& rows) const override {
    if (!labels_.empty() || bytes_ || !surely_within(rows, kLargestNetworkNumber)) {
      Features::check_rows(rows);
    }
  }

  FeatureRows encode_rows(const Rows& rows, FeatureBuffer& room) const override {
    if (!labels_.empty()) return Features::encode_rows(rows, room);
    check_rows(rows);
    return {rows, Layout::dense};
  }

  int write(const Observation& obs, int32_t*, double* values) const override {
    check(obs);
    auto next = obs.values.begin();
    for (const auto& label : labels_) {
      const auto end = obs.values.begin() + label.dimension;
      values = std::copy(next, end, values);
      next = end + 1;
    }
    values = std::copy(next, obs.values.end(), values);
    for (const auto& label : labels_) {
      std::fill_n(values, label.count, 0);
      values[index_of(label, obs)] = 1;
      values += label.count;
    }
    return n_features();
  }

 private:
  static int64_t index_of(const NetworkInput::Label& label, const Observation& obs) {
    const double value = obs.values[label.dimension], index = value - label.start;
    if (!(index >= 0 && index < label.count && index == std::floor(index))) {
      refuse_dimension(label.dimension, value, "one of ", label.count, " whole numbers from ",
                       label.start);
    }
    return static_cast<int64_t>(index);
  }

  bool bytes_;
  std::vector<NetworkInput::Label> labels_;
};

template <class T>
void write_as(const FeatureVector& x, size_t size, T* __restrict row) {
  if (x.layout == Layout::dense) {
    const double* values = x.values;
    for (size_t i = 0; i < size; ++i) row[i] = static_cast<T>(values[i]);
    return;
  }
  std::fill_n(row, size, 0);
  for (int i = 0; i < x.count; ++i) row[x.indices[i]] += static_cast<T>(x.value(i));
}

}  // namespace

NetworkInput::NetworkInput(const std::vector<int64_t>& shape, Type stored_as,
                           const std::vector<Label>& labels)
    : features(std::make_shared<RawObservation>(shape, stored_as == Type::uint8, labels)),
      type(stored_as),
      n_numbers(features->traits().input.size() - labels.size()) {}

NetworkInput::NetworkInput(FeaturesPtr map) : features(std::move(map)) {
  const Features::Traits& traits = features->traits();
  require(traits.unit,
          "a network takes features that lie within ±1, such as OneHot, TileCoder or Fourier; for "
          "your own numbers, give their shape instead");
  checked_count(traits.n_features, kMostActive, "a network takes them all as input");
  type = traits.layout == Layout::binary && traits.distinct ? Type::uint8 : Type::float32;
}

void NetworkInput::write(const FeatureVector& x, std::byte* row) const {
  if (type == Type::uint8) return write_as(x, size(), reinterpret_cast<uint8_t*>(row));
  write_as(x, size(), reinterpret_cast<float*>(row));
}

void NetworkInput::for_each_batch(
    const Observations& rows, RowRange range, InterruptCheck& interrupts,
    const std::function<void(size_t, const std::byte*, size_t)>& visit) const {
  const size_t bytes = row_bytes(),
               most = std::clamp<size_t>(kPieceBytes / bytes, 1, kMostPieceRows);
  Table<std::byte> batch(std::min(most, range.count) * bytes);
  size_t filled = 0;
  for_each_block(*features, rows, range, {}, interrupts,
                 [&](size_t first, const FeatureRows& block) {
                   for (size_t at = 0; at < block.count; ++at) {
                     write(block.row(at), &batch[filled++ * bytes]);
                     const size_t end = first + at + 1;
                     if (filled < most && end < range.end()) continue;
                     visit(end - filled, batch.data(), filled);
                     filled = 0;
                   }
                 });
}

}  // namespace fastvfa
