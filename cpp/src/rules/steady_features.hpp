// The features that have been near their first values in every transition, as a bias is.
#pragma once

#include <algorithm>
#include <vector>

#include "fastvfa/base/archive.hpp"

namespace fastvfa {

// A feature is known by its place, which is the index of its weight.
class SteadyFeatures {
 public:
  const std::vector<int32_t>& places() const { return places_; }

  // Takes one feature of the first transition.
  void add(int32_t place, double value) {
    if (value == 0) return;
    places_.push_back(place);
    firsts_.push_back(value);
  }

  // Removes those that have changed by over half. `value_at(place)` gives each one's value now.
  template <class Value>
  void observe(Value value_at) {
    size_t kept = 0;
    for (size_t at = 0; at < places_.size(); ++at) {
      if (std::abs(value_at(places_[at]) - firsts_[at]) > std::abs(firsts_[at]) / 2) continue;
      places_[kept] = places_[at];
      firsts_[kept++] = firsts_[at];
    }
    places_.resize(kept);
    firsts_.resize(kept);
  }

  void serialize(Archive& archive, size_t n_weights) {
    if (archive.loading()) *this = {};
    archive.optional("steady.", !places_.empty(), [&] {
      archive.growing("places", places_);
      archive.growing("firsts", firsts_);
    });
    const auto is_weight = [&](size_t place) { return place < n_weights; };
    const bool has_zero = std::ranges::count(firsts_, 0) > 0;
    Archive::check(
        places_.size() == firsts_.size() && std::ranges::all_of(places_, is_weight) && !has_zero,
        "steady.places");
  }

 private:
  std::vector<int32_t> places_;
  std::vector<double> firsts_;
};

}  // namespace fastvfa
