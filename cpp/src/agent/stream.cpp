#include "fastvfa/agent/stream.hpp"

namespace fastvfa {

void Stream::serialize(Archive& archive, const Features& map, const Branches& branches,
                       bool hide_state) {
  const int n_actions = static_cast<int>(values.size());
  archive.bounded("episode", phase, 0, 2);
  // The next transition brings its own observation, so a digest is enough to recognise it by.
  int64_t saved = phase == Phase::following ? digest : 0;
  if (phase == Phase::following && saved == 0 && hide_state) saved = features->digest();
  archive.scalar("episode.digest", saved);
  Archive::check(saved == 0 || phase == Phase::following, "episode.digest");
  if (archive.loading()) digest = saved;
  if (is_open() && saved == 0) features->serialize(archive, "episode.features", map, n_actions);
  archive.bounded("episode.action", action, 0, n_actions - 1);
  if (!entries.empty()) archive.fixed("episode.entries", std::span(entries));
  Archive::check(entries.empty() || branches.holds(entries.data()), "episode.entries");
  archive.flag("episode.has_values", has_values);
  archive.fixed("episode.values", std::span(values));
  archive.scalar("episode.greatest", greatest);
  archive.scalar("episode.bootstrap", bootstrap);
  archive.scalar("episode.unsettled_discount", unsettled_discount);
}

}  // namespace fastvfa
