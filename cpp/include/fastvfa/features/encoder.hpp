// Encoding a batch of observations a block at a time, so that the features stay in the cache.
#pragma once

#include <functional>

#include "fastvfa/features/features.hpp"

namespace fastvfa {

// Both calls name the first bad row.
class RowEncoder {
 public:
  RowEncoder(const Features& map, const Observations& rows) : map_(map), rows_(rows) {}

  // How many rows to take at a time: `least` or more, unless they are huge.
  size_t block_rows(size_t least = 4) const;

  // The features last until the next call.
  FeatureRows encode(RowRange range);
  void check(RowRange range, InterruptCheck& interrupts);

 private:
  template <class Use>
  auto with_block(RowRange range, Use use);

  const Features& map_;
  const Observations& rows_;
  ObservationBuffer converted_;
  FeatureBuffer room_;
};

struct Blocking {
  size_t least_rows = 4;
  bool threaded = false;  // blocks may be visited at once, and in any order
};

// Calls `visit(number of the first row, features)`. The blocks are the same on any number of
// threads.
void for_each_block(const Features& map, const Observations& rows, RowRange range,
                    const Blocking& blocking, InterruptCheck& interrupts,
                    const std::function<void(size_t, const FeatureRows&)>& visit);

// `out` is rows × n_features, and holds zeros unless the map's layout is dense.
void dense_rows(const Features& map, const Observations& rows, double* out,
                InterruptCheck& interrupts);

// For binary features: rows × `capacity_for` a row.
void index_rows(const Features& map, const Observations& rows, int32_t* out,
                InterruptCheck& interrupts);

}  // namespace fastvfa
