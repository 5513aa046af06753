// Feature vectors that wait their turn, packed end to end.
#pragma once

#include <vector>

#include "base/queue.hpp"
#include "fastvfa/features/features.hpp"

namespace fastvfa {

class FeatureQueue {
 public:
  size_t size() const { return counts_.size(); }
  size_t bytes() const { return 4 * indices_.size() + 8 * values_.size(); }

  void push(const FeatureVector& x) {
    const auto layout = static_cast<int32_t>(x.layout);
    counts_.push(&x.count);
    layouts_.push(&layout);
    if (x.layout != Layout::dense) indices_.push(x.indices, x.count);
    if (x.layout != Layout::binary) values_.push(x.values, x.count);
  }

  // It lasts until the next push.
  FeatureVector pop() {
    const int count = *counts_.pop(1);
    const auto layout = static_cast<Layout>(*layouts_.pop(1));
    return {layout, count, layout == Layout::dense ? nullptr : indices_.pop(count),
            layout == Layout::binary ? nullptr : values_.pop(count)};
  }

  void serialize(Archive& archive, const Features& map, int n_actions) {
    counts_.serialize(archive, "queue.counts");
    layouts_.serialize(archive, "queue.layouts");
    indices_.serialize(archive, "queue.indices");
    values_.serialize(archive, "queue.values");
    if (!archive.loading()) return;
    Archive::check(layouts_.size() == size(), "queue");
    for (FeatureQueue rest = *this; rest.size() > 0;) {
      const size_t count = rest.counts_[0];
      const auto layout = static_cast<Layout>(rest.layouts_[0]);
      Archive::check(rest.layouts_[0] >= 0 && rest.layouts_[0] <= 2 &&
                         (layout == Layout::dense || count <= rest.indices_.size()) &&
                         (layout == Layout::binary || count <= rest.values_.size()),
                     "queue");
      Archive::check(map.can_produce(rest.pop(), n_actions), "queue");
    }
  }

 private:
  Queue<int32_t> counts_, layouts_, indices_;
  Queue<double> values_;
};

}  // namespace fastvfa
