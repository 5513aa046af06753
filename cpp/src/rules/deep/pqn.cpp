#include "fastvfa/rules/pqn.hpp"

#include <numeric>

#include "fastvfa/rules/returns.hpp"

namespace fastvfa {

Pqn::Pqn(NetworkInput input, const Branches& branches, std::shared_ptr<QNetwork> network,
         const PqnOptions& options, const Random& random)
    : NetworkRule(std::move(input), branches, std::move(network), options.averaging),
      options_(options),
      initial_random_(random),
      random_(random) {
  options.learning_rate.checked(1e3, "learning_rate");
  require_between(options.lam, 0, 1, "lam");
  require_between(options.rollout_size, 1, 1e8, "n_envs times n_steps");
  require_between(options.batch_size, 1, 1e8, "batch_size");
  require_between(options.epochs, 1, 1e4, "epochs");
  require_memory((2.0 * input_.row_bytes() + 16.0 * n_actions() + 48) * options.rollout_size,
                 "a rollout", "lower n_envs or n_steps");
}

// The values that the next action was chosen by serve for the target too, which saves a pass.
double Pqn::best_next_value(const Transition& e) {
  if (!e.next_x) return 0;
  const double* values = e.next_values;
  if (!values) {
    values_.resize(n_actions());
    online_values(*e.next_x, values_.data());
    values = values_.data();
  }
  return branches().greatest(values, e.next_mask);
}

double Pqn::learn(const Transition& e) {
  const double next_value = best_next_value(e);
  const size_t place = steps_.size(), bytes = input_.row_bytes();
  observations_.resize((place + 1) * bytes);
  input_.write(e.x, &observations_[place * bytes]);
  observe(&observations_[place * bytes], e.reward);
  steps_.push_back({e.reward, e.discount, next_value, kNone, 0});
  actions_.insert(actions_.end(), e.entries(), e.entries() + branches().count());
  has_log_ |= e.source == Source::log;

  // A return over another policy's actions is a biased target for this one, so it is cut short.
  if (std::ssize(latest_) <= e.stream) latest_.resize(e.stream + 1, kNone);
  const int earlier = std::exchange(latest_[e.stream], static_cast<int>(place));
  if (e.continues && e.source == Source::own && earlier != kNone) steps_[earlier].later = place;
  steps_[place].restarts = earlier != kNone && steps_[earlier].discount == 0;

  if (std::ssize(steps_) >= options_.rollout_size) train(e.step);
  return std::numeric_limits<double>::quiet_NaN();
}

void Pqn::train(int64_t step) {
  if (steps_.empty()) return;
  try {
    network_->start_training();
    if (options_.average_reward) learn_reward_rate();
    compute_returns(0);
    order_.resize(steps_.size());
    std::iota(order_.begin(), order_.end(), 0);
    // The batches are of equal size, since a tiny last one would take as large a step as the rest.
    const size_t size = order_.size(), batches = (size - 1) / options_.batch_size + 1;
    for (int64_t epoch = 0; epoch < options_.epochs; ++epoch) {
      for (size_t at = size; at > 1; --at) std::swap(order_[at - 1], order_[random_.below(at)]);
      for (size_t batch = 0; batch < batches; ++batch) {
        update(
            {order_.data() + batch * size / batches, order_.data() + (batch + 1) * size / batches},
            options_.learning_rate.at(step));
      }
    }
  } catch (...) {
    clear_rollout();
    throw;
  }
  clear_rollout();
}

// Moves the rate towards the one at which the returns match the values on average, so that those do
// not drift. A terminal value of zero would fit any rate, so here the task is taken to start again.
void Pqn::learn_reward_rate() {
  constexpr double kMemory = 1e5, kForgotten = 0.25, kRecentStarts = 10;
  constexpr size_t kBatch = 256;
  const size_t size = steps_.size(), width = n_actions();
  values_.resize(size * width);
  for (size_t first = 0; first < size; first += kBatch) {
    evaluate(QNetwork::Copy::online, &observations_[first * input_.row_bytes()],
             std::min(kBatch, size - first), &values_[first * width]);
  }
  const auto value_at = [&](size_t at) {
    return branches().mean(&values_[at * width], action_at(at));
  };
  for (size_t at = 0; at < size; ++at) {
    if (steps_[at].restarts == 0) continue;
    start_value_ += (level().value + value_at(at) - start_value_) / kRecentStarts;
  }
  compute_returns(start_value_);

  // A return loses the rate once for each reward in it.
  std::vector<double> lengths(size);
  double error = 0, slope = 0;
  for (size_t at = size; at-- > 0;) {
    const double later = steps_[at].later;
    lengths[at] = 1 + (later == kNone ? 0 : options_.lam * lengths[static_cast<size_t>(later)]);
    slope += lengths[at];
    error += returns_[at] - value_at(at);
  }
  rated_ = std::min(rated_ + kForgotten * static_cast<double>(size), kMemory);
  levels()[0].rate += error / slope * std::min(static_cast<double>(size) / rated_, 1.0);
}

// Peng's Q(λ) (Peng and Williams 1996), which does not cut a return at an exploratory action.
void Pqn::compute_returns(double terminal_value) {
  returns_.resize(steps_.size());
  for (size_t at = steps_.size(); at-- > 0;) {
    const auto [reward, discount, next_value, later, restarts] = steps_[at];
    const double ending = discount == 0 ? terminal_value : 0;
    const bool goes_on = later != kNone;
    returns_[at] = lambda_return(level().centered(reward, discount) + ending, discount,
                                 goes_on ? options_.lam : 0, next_value,
                                 goes_on ? returns_[static_cast<size_t>(later)] : 0);
  }
}

// One step on the mean of (return − q(s, a))² / 2.
void Pqn::update(std::span<const uint32_t> places, double learning_rate) {
  const size_t size = places.size(), bytes = input_.row_bytes(), width = n_actions();
  batch_.resize(size * bytes);
  for (size_t i = 0; i < size; ++i) {
    std::copy_n(&observations_[places[i] * bytes], bytes, &batch_[i * bytes]);
  }
  outputs_.resize(size * width);
  network_->values_to_train(batch_.data(), size, outputs_.data());

  gradients_.assign(size * width, 0);
  const double share = 1 / (static_cast<double>(size) * branches().count());
  for (size_t i = 0; i < size; ++i) {
    const int* action = action_at(places[i]);
    const double error =
        checked(returns_[places[i]] - branches().mean(&outputs_[i * width], action));
    for (const int entry : std::span(action, branches().count())) {
      gradients_[i * width + entry] = static_cast<float>(-share * error);
    }
  }
  descend(gradients_.data(), learning_rate);
}

void Pqn::clear_rollout() {
  steps_.clear();
  actions_.clear();
  observations_.clear();
  latest_.clear();
  has_log_ = false;
}

void Pqn::reset() {
  NetworkRule::reset();
  random_ = initial_random_;
  rated_ = start_value_ = 0;
  clear_rollout();
}

// The rollout's targets came from the old weights, so it is dropped.
void Pqn::set_weights(std::span<const double> weights) {
  NetworkRule::set_weights(weights);
  clear_rollout();
}

void Pqn::serialize(Archive& archive) {
  NetworkRule::serialize(archive);
  archive.generator("pqn.first_generator", initial_random_);
  archive.generator("pqn.generator", random_);
  archive.scalar("pqn.rated", rated_);
  Archive::check(rated_ >= 0, "pqn.rated");
  archive.scalar("pqn.start_value", start_value_);
  int64_t size = archive.leaves_out(has_log_) ? 0 : std::ssize(steps_);
  if (size == 0 && has_log_) archive.report(Lost::log);
  archive.bounded("pqn.size", size, 0, options_.rollout_size - 1);
  if (archive.loading()) clear_rollout();
  if (size == 0) return;

  steps_.resize(size);
  actions_.resize(size * branches().count());
  observations_.resize(size * input_.row_bytes());
  archive.flag("has_log", has_log_);
  archive.records("pqn.steps", std::span(steps_));
  archive.fixed("pqn.actions", std::span(actions_));
  archive.fixed("pqn.observations", std::span(observations_));
  archive.growing("pqn.latest", latest_);
  const auto is_place = [&](double place) {
    return place == kNone || (place >= 0 && place < size);
  };
  Archive::check(std::ranges::all_of(latest_, is_place), "pqn.latest");
  for (int64_t at = 0; at < size; ++at) {
    Archive::check(is_place(steps_[at].later) && branches().holds(action_at(at)), "pqn.steps");
  }
}

}  // namespace fastvfa
