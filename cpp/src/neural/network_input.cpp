#include <algorithm>
#include <cstring>

#include "fastvfa/neural/network.hpp"
#include "features/checks.hpp"

namespace fastvfa {
namespace {

// The observation as it is, if the type that it is stored in can hold it.
class OwnNumbers final : public Features {
 public:
  OwnNumbers(const std::vector<int64_t>& shape, bool bytes) : bytes_(bytes) {
    double size = 1;
    for (const int64_t length : shape) size *= static_cast<double>(std::max<int64_t>(length, 0));
    require_between(size, 1, kMostActive, "the size of obs_shape");
    traits_ = {.input = {InputSpec::Kind::array, shape},
               .n_features = static_cast<int>(size),
               .capacity = static_cast<size_t>(size),
               .unit = false};
  }

  void check(const Observation& obs) const override {
    if (bytes_) {
      // Adding 2^52 rounds to a whole number.
      check_dimensions(obs.values, "a whole number from 0 to 255, as obs_dtype is uint8",
                       [](double x) { return (x >= 0) & (x <= 255) & (x + 0x1p52 - 0x1p52 == x); });
    } else {
      check_dimensions(obs.values, "a finite number within ±1e15",
                       [](double x) { return std::abs(x) <= kLargestNetworkNumber; });
    }
  }

  int write(const Observation& obs, int32_t*, double* values) const override {
    check(obs);
    std::ranges::copy(obs.values, values);
    return static_cast<int>(obs.values.size());
  }

 private:
  bool bytes_;
};

template <class T>
void write_as(const FeatureVector& x, size_t size, T* __restrict row) {
  if (x.layout == Layout::dense) {
    const double* values = x.values.data();
    for (size_t i = 0; i < size; ++i) row[i] = static_cast<T>(values[i]);
    return;
  }
  std::fill_n(row, size, 0);
  for (int i = 0; i < x.count; ++i) row[x.indices[i]] += static_cast<T>(x.value(i));
}

}  // namespace

NetworkInput::NetworkInput(const std::vector<int64_t>& shape, Type stored_as)
    : features(std::make_shared<OwnNumbers>(shape, stored_as == Type::uint8)), type(stored_as) {}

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

}  // namespace fastvfa
