#include "fastvfa/rules/dqn.hpp"

#include <algorithm>
#include <limits>

namespace fastvfa {
namespace {

using Copy = QNetwork::Copy;

// The exponent β of prioritised replay's importance weights. It rises to 1, since bias matters most
// near convergence (Schaul and others 2016).
constexpr Schedule kBeta{0.4, 1, 100'000, Schedule::Shape::harmonic};

// How many updates the reward rate averages over, and how many episodes the starting value does.
constexpr double kRateMemory = 1000, kStartMemory = 10;

void require_count(int64_t count, int64_t least, const char* name) {
  require(count >= least, name, " must be at least ", least, ", got ", count);
}

}  // namespace

Dqn::Dqn(NetworkInput input, const Branches& branches, std::shared_ptr<QNetwork> network,
         const DqnOptions& options, const Random& random)
    : NetworkRule(std::move(input), branches, std::move(network), options.averaging),
      options_(options),
      initial_random_(random),
      replay_(new_replay(options.buffer_size)),
      row_(input_.row_bytes()),
      next_row_(row_) {
  traits_.multi_step = options.n_step > 1 && options.n_step_on_logs;
  options.learning_rate.checked(1e3, "learning_rate");
  require_count(options.batch_size, 1, "batch_size");
  require_count(options.learning_starts, 0, "learning_starts");
  require_between(options.train_freq.value_or(1), 1, 1e12, "train_freq");
  require_count(options.target_update_interval, 1, "target_update_interval");
  require_between(options.gradient_steps, -1, 1e5, "gradient_steps");
  require_memory((2.0 * row_.size() + 24.0 * n_actions() + 40) * options.batch_size, "a batch",
                 "lower batch_size");

  const size_t rows = options.batch_size, cells = rows * n_actions();
  Minibatch& b = batch_;
  b.next_obs = b.obs = Table<std::byte>(rows * row_.size());
  b.action.resize(rows * buffer().options().action_bytes / sizeof(int32_t));
  b.reward = b.discount = b.weights = std::vector<float>(rows);
  b.values = b.next_values = b.choosing_values = b.gradients = std::vector<float>(cells);
  b.terminated.resize(rows);
  b.next_mask.resize(cells);
  b.indices.resize(rows);
  b.errors.resize(rows);
}

AgentReplay Dqn::new_replay(int64_t capacity) const {
  return {{.capacity = capacity,
           .obs_bytes = input_.row_bytes(),
           .n_step = options_.n_step,
           .frame_stack = options_.frame_stack,
           .priorities = options_.prioritized ? std::optional(PriorityOptions{}) : std::nullopt,
           .counts_steps = options_.average_reward},
          branches(),
          initial_random_};
}

void Dqn::values_of_rows(const Observations& rows, RowRange range, double* out,
                         InterruptCheck& interrupts) {
  settle(interrupts);
  NetworkRule::values_of_rows(rows, range, out, interrupts);
}

void Dqn::preferences(std::span<const DecisionState> states, bool exploring, double* out) {
  settle_now();
  if (exploring && seen_ < options_.learning_starts && updates_ == 0 && !assigned_) {
    std::fill_n(out, states.size() * n_actions(), 0.0);  // ties break at random
    return;
  }
  NetworkRule::preferences(states, exploring, out);
}

void Dqn::expect_log(int64_t size, bool from_scratch) {
  // A buffer that is shorter than the log would forget its start.
  expected_rows_ = size;
  if (!from_scratch) replay_.make_room_for_log(size);
}

double Dqn::learn(const Transition& e) {
  const bool from_log = e.source == Source::log;
  if (!from_log) settle_now();
  input_.write(e.x, row_.data());
  input_.write(e.next_x ? *e.next_x : e.x, next_row_.data());
  // An n-step return over another policy's actions is a biased target for this one.
  const bool cut = e.source != Source::own && !options_.n_step_on_logs;
  replay_.add(e, row_.data(), next_row_.data(), cut);
  observe(row_.data(), e.reward);
  ++seen_;
  if (options_.average_reward) note_restart(e);
  if (e.source == Source::own) support_.reset();
  if (from_log && !support_) start_support();
  if (support_) support_->observe(row_.data());
  reward_magnitude_.observe(e.reward);

  if (from_log) {
    pending_updates_ += updates_due(1);
  } else {
    if (seen_ % options_.target_update_interval == 0) network_->update_target();
    for (int64_t due = updates_due(e.n_streams); due > 0; --due) update(e.step);
  }
  return std::numeric_limits<double>::quiet_NaN();
}

// How many updates the latest transition calls for.
int64_t Dqn::updates_due(int n_streams) {
  const int64_t period = options_.train_freq ? *options_.train_freq * n_streams : 1;
  // An agent that was saved without its buffer must refill it first. Training on only a few
  // transitions would undo what it had learned.
  const int64_t enough = std::min(options_.learning_starts, buffer().options().capacity);
  if (seen_ <= options_.learning_starts || buffer().size() < enough || seen_ % period != 0)
    return 0;
  return options_.gradient_steps < 0 ? period : options_.gradient_steps;
}

double Dqn::transitions_per_update() const {
  if (options_.gradient_steps < 0) return 1;
  return static_cast<double>(options_.train_freq.value_or(1)) /
         static_cast<double>(std::max<int64_t>(options_.gradient_steps, 1));
}

// Trains from the buffer. The target network and the schedules advance as they would if new
// transitions were arriving.
void Dqn::replay(int64_t updates, double first_step, InterruptCheck& interrupts) {
  const double each = transitions_per_update();
  const double interval = static_cast<double>(options_.target_update_interval) / each;
  for (; updates > 0; --updates, interrupts.tick()) {
    const auto done = static_cast<double>(updates_);
    if (std::fmod(done, interval) < 1) network_->update_target();
    update(static_cast<int64_t>(std::min(std::max(first_step, done * each), 1e18)));
  }
}

// If Ctrl-C or divergence stops this, the remaining updates are dropped, so that the values can
// still be read.
void Dqn::settle(InterruptCheck& interrupts) {
  const int64_t pending = std::exchange(pending_updates_, 0);
  replay(pending,
         static_cast<double>(seen_) - static_cast<double>(pending) * transitions_per_update(),
         interrupts);
}

void Dqn::train(int64_t updates, int64_t step, InterruptCheck& interrupts) {
  require(updates == 0 || buffer().size() > 0,
          "the buffer is empty; learn or fit first, or if the agent came from a file, save it with "
          "data=True to keep its transitions");
  settle(interrupts);
  replay(updates, static_cast<double>(step), interrupts);
}

void Dqn::update(int64_t step) {
  sample(step);
  compute_td_errors();
  if (options_.average_reward) learn_reward_rate();
  compute_gradients();
  if (support_) apply_conservative_penalty();
  descend(batch_.gradients.data(), options_.learning_rate.at(step));
  if (!options_.prioritized) return;
  for (double& error : batch_.errors) error = std::abs(error);
  buffer().update_priorities(batch_.indices, batch_.errors.data());
}

void Dqn::sample(int64_t step) {
  Minibatch& b = batch_;
  buffer().sample({.rows = b.rows(),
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

// The value under `valuing` of the next state's action that is best under `choosing`.
double Dqn::best_value(const std::vector<float>& choosing, const std::vector<float>& valuing,
                       size_t row) const {
  const size_t first = row * n_actions();
  const Mask legal = replay_.buffer().mask_width() > 0 ? &batch_.next_mask[first] : nullptr;
  double sum = 0;
  for (int branch = 0; branch < branches().count(); ++branch) {
    const int best = branches().start(branch) + branches().of(branch, &choosing[first], legal).best;
    sum += valuing[first + best];
  }
  return sum / branches().count();
}

// The number of rewards in a return. It is stored only for the differential form, which needs it.
double Dqn::steps_of(size_t row) const {
  return options_.average_reward ? batch_.action_of(row)[branches().count()] : 1;
}

// δ = r + γ·q_target(s′, a*) − q(s, a), where a* is greedy under the target network, or for Double
// DQN (van Hasselt, Guez and Silver 2016) under the online one.
void Dqn::compute_td_errors() {
  Minibatch& b = batch_;
  const size_t rows = b.rows(), width = n_actions();
  network_->values(Copy::target, b.next_obs.data(), rows, b.next_values.data());
  if (options_.double_q || options_.average_reward) {
    network_->values(Copy::online, b.next_obs.data(), rows, b.choosing_values.data());
  }
  network_->values_to_train(b.obs.data(), rows, b.values.data());

  const std::vector<float>& choosing = options_.double_q ? b.choosing_values : b.next_values;
  for (size_t i = 0; i < rows; ++i) {
    Archive::check(branches().holds(b.action_of(i)) && steps_of(i) >= 1, "replay.rows");
    b.errors[i] = checked(level().centered(b.reward[i], b.discount[i], steps_of(i)) +
                          b.discount[i] * best_value(choosing, b.next_values, i) -
                          branches().mean(&b.values[i * width], b.action_of(i)));
  }
}

// The rate follows the errors of the online network against itself. Errors against the target
// network would not do, since training drives those to zero whatever the rate is. After a
// termination the task is taken to start again.
void Dqn::learn_reward_rate() {
  const Minibatch& b = batch_;
  double error = 0, steps = 0;
  for (size_t i = 0; i < b.rows(); ++i) {
    const double next = b.terminated[i]
                            ? start_value_
                            : b.discount[i] * best_value(b.choosing_values, b.choosing_values, i);
    error += b.weights[i] * (level().centered(b.reward[i], b.discount[i], steps_of(i)) + next -
                             branches().mean(&b.values[i * n_actions()], b.action_of(i)));
    steps += b.weights[i] * steps_of(i);
  }
  levels()[0].rate += error / steps / std::min(1 + static_cast<double>(updates_), kRateMemory);
}

void Dqn::note_restart(const Transition& e) {
  if (!std::exchange(restarting_, !e.next_x)) return;
  std::vector<double> found(n_actions());
  evaluate(Copy::online, row_.data(), 1, found.data());
  const double value = level().value + branches().mean(found.data(), e.entries());
  start_value_ += (value - start_value_) / kStartMemory;
}

// The gradient of the importance-weighted mean loss with respect to each value. The loss is δ²/2,
// and Huber's grows linearly past |δ| = 1.
void Dqn::compute_gradients() {
  Minibatch& b = batch_;
  const size_t rows = b.rows(), width = n_actions();
  const double limit = options_.loss == Loss::huber ? 1 : kLargestNumber;
  const double unit =
      1 / (static_cast<double>(rows) * branches().count() * std::ranges::max(b.weights));
  std::ranges::fill(b.gradients, 0.0f);
  for (size_t i = 0; i < rows; ++i) {
    const double gradient = -unit * b.weights[i] * std::clamp(b.errors[i], -limit, limit);
    for (const int32_t entry : std::span(b.action_of(i), branches().count())) {
      b.gradients[i * width + entry] = static_cast<float>(gradient);
    }
  }
}

// A log cannot correct an overestimate of an action that it never takes. So each such action a adds
// the loss max(q(s, a) − q(s, logged action) + m, 0)² / 2, where the margin m is the mean size of
// the nonzero rewards. The gradient flows only to q(s, a).
void Dqn::apply_conservative_penalty() {
  Minibatch& b = batch_;
  const size_t rows = b.rows(), width = n_actions();
  const std::span lacking = support_->learn(b.obs.data(), b.action, b.action_width());
  for (size_t i = 0, first = 0; i < rows; ++i, first += width) {
    for (int branch = 0; branch < branches().count(); ++branch) {
      const double ceiling = b.values[first + b.action_of(i)[branch]] - reward_magnitude_.get();
      for (size_t at = first + branches().start(branch); at < first + branches().end(branch);
           ++at) {
        if (lacking[at])
          b.gradients[at] = static_cast<float>(std::max(b.values[at] - ceiling, 0.0) / rows);
      }
    }
  }
}

void Dqn::start_support() { support_.emplace(input_, branches(), Random(initial_random_).bits()); }

void Dqn::reset() {
  replay_ = new_replay(std::max(options_.buffer_size, expected_rows_));
  NetworkRule::reset();
  seen_ = pending_updates_ = 0;
  reward_magnitude_ = RunningMagnitude();
  start_value_ = 0;
  restarting_ = false;
  support_.reset();
}

void Dqn::get_weights(std::span<double> out) {
  settle_now();
  NetworkRule::get_weights(out);
}

void Dqn::set_weights(std::span<const double> weights) {
  NetworkRule::set_weights(weights);
  pending_updates_ = 0;
}

void Dqn::serialize(Archive& archive) {
  if (archive.leaves_out(true)) settle(archive.interrupts());
  NetworkRule::serialize(archive);
  int64_t capacity = buffer().options().capacity;
  archive.count("dqn.capacity", capacity);
  if (capacity != buffer().options().capacity) replay_ = new_replay(capacity);
  replay_.serialize(archive);
  archive.bounded(
      "dqn.owed_updates", pending_updates_, 0,
      buffer().size() * std::max(options_.gradient_steps, options_.train_freq.value_or(1)));
  archive.generator("dqn.first_generator", initial_random_);
  archive.count("dqn.seen", seen_);
  bool offline = support_.has_value();
  archive.flag("dqn.offline", offline);
  if (offline && archive.loading()) start_support();
  if (offline) support_->serialize(archive);
  reward_magnitude_.serialize(archive, "dqn.reward");
  if (!options_.average_reward) return;
  archive.flag("dqn.restarting", restarting_);
  archive.scalar("dqn.start_value", start_value_);
}

}  // namespace fastvfa
