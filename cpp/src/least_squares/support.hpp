// Measures where the data support an action's value, and where that value is an extrapolation.
//
// With sparse features, the lack of support is the share of a state's features that were never
// active with the action. With dense ones it uses the leverage h = xᵀ(Σ x·xᵀ)⁻¹x over the action's
// samples, regression's usual test for extrapolation. It is max(0, 1 − 1.5·h_max / h), where h_max
// is the largest leverage among those samples.
#pragma once

#include <vector>

#include "least_squares/encoded_rows.hpp"

namespace fastvfa {

class Support {
 public:
  // The support of no data, in which every action is unsupported.
  explicit Support(const Shape& shape) : shape_(shape) { shape_.features = 0; }
  Support(const EncodedRows& rows, InterruptCheck& interrupts);

  // Converts from the renumbered features of `rows` to the original ones.
  void restore_numbering(const EncodedRows& rows);

  // Writes each action's lack of support, from 0 to 1.
  void lack_of_support(const Terms& state, double* out) const;

  // Flags the legal actions that have the best support.
  void allow(const Terms& state, Mask legal, uint8_t* out) const;

  void serialize(Archive& archive, const std::string& name, int most_features);

 private:
  double lack(const Terms& x, int enough_rows) const;
  double leverage(const Terms& x) const;

  Shape shape_;
  std::vector<uint8_t> seen_;  // for each weight, its number of samples, up to 255
  std::vector<double> inverses_, max_leverages_;  // per column: (Σ x·xᵀ)⁻¹ and h_max
};

}  // namespace fastvfa
