#include "fastvfa/neural/dqn.hpp"

#include <algorithm>
#include <limits>

#include "replay/remember.hpp"

namespace fastvfa {
namespace {

using Copy = QNetwork::Copy;

// β of the importance weights, which correct more as the values settle.
constexpr Schedule kBeta{0.4, 1, 100'000, Schedule::Shape::harmonic};

void require_count(int64_t count, int64_t least, const char* name) {
  require(count >= least, name, " must be at least ", least, ", got ", count);
}

}  // namespace

Dqn::Dqn(NetworkInput input, int64_t n_actions, std::shared_ptr<QNetwork> network,
         const DqnOptions& options, const Random& random)
    : Estimator(input.features, n_actions),
      input_(std::move(input)),
      network_(std::move(network)),
      options_(options),
      first_random_(random),
      buffer_(new_buffer(options.buffer_size)),
      row_(input_.row_bytes()),
      next_row_(row_) {
  options.learning_rate.checked(1e3, "learning_rate");
  require_count(options.batch_size, 1, "batch_size");
  require_count(options.learning_starts, 0, "learning_starts");
  require_count(options.train_freq, 1, "train_freq");
  require_count(options.target_update_interval, 1, "target_update_interval");
  require_between(options.gradient_steps, 0, 1e5, "gradient_steps");
  require_between(options.averaging, 1, 1e6, "averaging");
  require_memory((2.0 * row_.size() + 20.0 * n_actions + 40) * options.batch_size, "a batch",
                 "lower batch_size");

  const size_t rows = options.batch_size, cells = rows * n_actions;
  Minibatch& b = batch_;
  b.next_obs = b.obs = Table<std::byte>(rows * row_.size());
  b.action.resize(rows);
  b.reward = b.discount = b.weights = std::vector<float>(rows);
  b.values = b.next_values = b.choosing_values = b.slopes = std::vector<float>(cells);
  b.terminated.resize(rows);
  b.next_mask.resize(cells);
  b.indices.resize(rows);
  b.errors.resize(rows);
}

ReplayBuffer Dqn::new_buffer(int64_t capacity) const {
  require_count(capacity, 1, "buffer_size");
  return {{.capacity = capacity,
           .obs_bytes = input_.row_bytes(),
           .action_bytes = sizeof(int32_t),
           .n_step = options_.n_step,
           .frame_stack = options_.frame_stack,
           .priorities = options_.prioritized ? std::optional(PriorityOptions{}) : std::nullopt},
          first_random_};
}

void Dqn::evaluate(Copy copy, const std::byte* rows, size_t count, double* out) {
  out_.resize(count * n_actions());
  network_->values(copy, rows, count, out_.data());
  std::ranges::transform(out_, out, checked_network_value);
}

void Dqn::values(const FeatureVector& x, double* out) {
  input_.write(x, row_.data());
  evaluate(Copy::average, row_.data(), 1, out);
}

void Dqn::values_of_rows(const Observations& rows, RowRange range, double* out, Pacer& pacer) {
  input_.for_each_batch(
      rows, range, pacer, [&](size_t first, const std::byte* batch, size_t count) {
        evaluate(Copy::average, batch, count, out + (first - range.first) * n_actions());
      });
}

// It explores with the online network, whose choices change often, and answers with the average.
void Dqn::preferences(const FeatureVector& x, Mask, bool streaming, double* out) {
  if (!streaming) return values(x, out);
  if (seen_ < options_.learning_starts && updates_ == 0 && !assigned_) {
    std::fill_n(out, n_actions(), 0.0);  // ties break at random
    return;
  }
  input_.write(x, row_.data());
  evaluate(Copy::online, row_.data(), 1, out);
}

double Dqn::learn(const Experience& e) {
  input_.write(e.x, row_.data());
  input_.write(e.next_x ? *e.next_x : e.x, next_row_.data());
  // Another policy's later rewards say little about this one's.
  const bool cut = !e.own_choice && !options_.n_step_on_logs;
  remember(buffer_, e, row_.data(), next_row_.data(), n_actions(), cut);
  network_->observe(row_.data(), e.reward);
  ++seen_;
  if (e.own_choice) support_.reset();
  if (support_) support_->observe(row_.data());
  usual_reward_.see(e.reward);
  largest_reward_ = std::max(largest_reward_, std::abs(e.reward));

  if (seen_ % options_.target_update_interval == 0) network_->update_target();
  if (seen_ > options_.learning_starts && seen_ % options_.train_freq == 0) {
    for (int64_t i = 0; i < options_.gradient_steps; ++i) update(e.step);
  }
  return std::numeric_limits<double>::quiet_NaN();
}

void Dqn::train(int64_t updates, int64_t step, Pacer& pacer) {
  // The target and the schedules move as they would if steps were arriving.
  const double steps_each = static_cast<double>(options_.train_freq) /
                            static_cast<double>(std::max<int64_t>(options_.gradient_steps, 1));
  const double interval = static_cast<double>(options_.target_update_interval) / steps_each;
  for (; updates > 0; --updates, pacer.tick()) {
    const auto done = static_cast<double>(updates_);
    if (std::fmod(done, interval) < 1) network_->update_target();
    update(std::max(step, static_cast<int64_t>(std::min(done * steps_each, 1e18))));
  }
}

void Dqn::update(int64_t step) {
  sample(step);
  find_errors();
  find_slopes();
  if (support_) press_down_what_the_log_lacks();
  // The average spans the last tenth of the updates until that is `averaging` of them.
  const double span = std::min(options_.averaging, 1 + static_cast<double>(averaged_) / 10);
  network_->descend(batch_.slopes.data(), options_.learning_rate.at(step), 1 / span);
  ++updates_;
  ++averaged_;
  if (!options_.prioritized) return;
  for (double& error : batch_.errors) error = std::abs(error);
  buffer_.update_priorities(batch_.indices, batch_.errors.data());
}

void Dqn::sample(int64_t step) {
  Minibatch& b = batch_;
  buffer_.sample({.rows = b.action.size(),
                  .obs = b.obs.data(),
                  .action = reinterpret_cast<std::byte*>(b.action.data()),
                  .next_obs = b.next_obs.data(),
                  .reward = b.reward.data(),
                  .discount = b.discount.data(),
                  .weights = b.weights.data(),
                  .terminated = b.terminated.data(),
                  .next_mask = b.next_mask.data(),
                  .indices = b.indices.data()},
                 kBeta.at(step));
}

void Dqn::find_errors() {
  Minibatch& b = batch_;
  const size_t rows = b.action.size(), width = n_actions();
  network_->values(Copy::target, b.next_obs.data(), rows, b.next_values.data());
  if (options_.double_q) {
    network_->values(Copy::online, b.next_obs.data(), rows, b.choosing_values.data());
  }
  network_->values_to_train(b.obs.data(), rows, b.values.data());

  const float* choosing = (options_.double_q ? b.choosing_values : b.next_values).data();
  const bool masked = buffer_.mask_width() > 0;
  for (size_t i = 0, first = 0; i < rows; ++i, first += width) {
    size_t best = first;
    float greatest = -std::numeric_limits<float>::infinity();
    for (size_t at = first; at < first + width; ++at) {
      if (masked && !b.next_mask[at]) continue;
      best += (at - best) & -size_t{choosing[at] > greatest};  // too noisy for a branch
      greatest = std::max(greatest, choosing[at]);
    }
    Archive::check(static_cast<size_t>(b.action[i]) < width, "replay.rows");
    const double value = b.values[first + b.action[i]];
    b.errors[i] = b.reward[i] + double{b.discount[i]} * b.next_values[best] - value;
    const double scale = assigned_ ? kLargestNetworkNumber : std::max(largest_reward_, 1.0);
    if (!(std::abs(b.errors[i]) <= kDivergence * scale)) {
      throw DivergenceError(
          message("learning diverged at update ", updates_, ": the TD error is ", b.errors[i],
                  ", while no reward passes ", largest_reward_,
                  ". The likely cause is a learning rate or observations that are too large; lower "
                  "learning_rate, or raise target_update_interval"));
    }
  }
}

// Of the mean of weight × loss, where the loss is δ²/2, or for Huber's grows like |δ| past 1.
void Dqn::find_slopes() {
  Minibatch& b = batch_;
  const size_t rows = b.action.size(), width = n_actions();
  const double limit = options_.loss == Loss::huber ? 1 : kLargestNumber;
  const double unit = 1 / (static_cast<double>(rows) * std::ranges::max(b.weights));
  std::ranges::fill(b.slopes, 0.0f);
  for (size_t i = 0; i < rows; ++i) {
    const double slope = -unit * b.weights[i] * std::clamp(b.errors[i], -limit, limit);
    b.slopes[i * width + b.action[i]] = static_cast<float>(slope);
  }
}

// A network only guesses at an action that has no rows, and a log cannot correct a high guess. So
// such an action is held a usual reward below the logged one. Others are left as they are.
void Dqn::press_down_what_the_log_lacks() {
  Minibatch& b = batch_;
  const size_t rows = b.action.size(), width = n_actions();
  const std::span lacking = support_->learn(b.obs.data(), b.action);
  for (size_t i = 0, first = 0; i < rows; ++i, first += width) {
    const double ceiling = b.values[first + b.action[i]] - usual_reward_.get();
    for (size_t at = first; at < first + width; ++at) {
      if (lacking[at])
        b.slopes[at] = static_cast<float>(std::max(b.values[at] - ceiling, 0.0) / rows);
    }
  }
}

void Dqn::start_support() { support_.emplace(input_, n_actions(), Random(first_random_).bits()); }

void Dqn::reset() {
  buffer_ = new_buffer(std::max(options_.buffer_size, expected_rows_));
  network_->reset();
  seen_ = updates_ = averaged_ = 0;
  usual_reward_ = UsualSize();
  largest_reward_ = 0;
  assigned_ = false;
  start_support();
}

void Dqn::set_weights(std::span<const double> weights) {
  check_network_weights(weights);
  network_->set_weights(weights);
  averaged_ = 0;
  assigned_ = true;
}

void Dqn::serialize(Archive& archive) {
  network_->serialize(archive);
  int64_t capacity = buffer_.options().capacity;
  archive.count("dqn.capacity", capacity);
  if (capacity != buffer_.options().capacity) buffer_ = new_buffer(capacity);
  buffer_.serialize(archive);
  const size_t width = buffer_.mask_width();
  Archive::check(width == 0 || width == static_cast<size_t>(n_actions()), "replay.masks");
  archive.generator("dqn.first_generator", first_random_);
  archive.count("dqn.seen", seen_);
  bool offline = support_.has_value();
  archive.flag("dqn.offline", offline);
  if (offline && archive.loading()) start_support();
  if (offline) support_->serialize(archive);
  archive.count("dqn.updates", updates_);
  archive.count("dqn.averaged", averaged_);
  usual_reward_.serialize(archive, "dqn.reward");
  archive.scalar("dqn.largest_reward", largest_reward_);
  archive.flag("dqn.assigned", assigned_);
}

}  // namespace fastvfa
