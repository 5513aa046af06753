// Where the rows say something about an action, and where its value would only be a guess.
//
// With sparse features, the doubt is the share of a state's features that were never active with
// the action. With dense ones, it is how far the state lies outside the smallest ellipsoid, shaped
// by Σ x·xᵀ, that holds all the action's rows: regression's usual test for extrapolation.
#pragma once

#include <vector>

#include "least_squares/encoded_rows.hpp"

namespace fastvfa {

class Support {
 public:
  // With no rows, everything is in doubt.
  explicit Support(const Shape& shape) : shape_(shape) { shape_.features = 0; }
  Support(const EncodedRows& rows, InterruptCheck& interrupts);

  // It starts in the rows' numbering of the features. After this it needs the rows no longer.
  void restore_numbering(const EncodedRows& rows);

  // Writes one doubt, from 0 to 1, for each action.
  void lack_of_support(const Terms& state, double* out) const;

  // Marks the legal actions that are least in doubt.
  void allow(const Terms& state, Mask legal, uint8_t* out) const;

  void serialize(Archive& archive, const std::string& name, int most_features);

 private:
  double lack(const Terms& x, int enough_rows) const;
  double leverage(const Terms& x) const;

  Shape shape_;
  std::vector<uint8_t> seen_;  // for each weight, its rows, up to 255
  std::vector<double> inverses_,
      max_leverages_;  // for each column: (Σ x·xᵀ)⁻¹, and the largest leverage
};

}  // namespace fastvfa
