// The replay buffers. Every call keeps the GIL or waits for a save, so threads may share a buffer.
#include <pybind11/stl.h>

#include "fast_method.hpp"
#include "objects.hpp"
#include "state.hpp"

namespace fastvfa::bindings {
namespace {

template <bool kManySteps>
py::object add(ReplayObject& self, const Arguments& arguments) {
  const auto& [obs, action, reward, next_obs, terminated, truncated, next_mask, valid] =
      first<8>(arguments);
  ReplayRows rows{.discount = self.gamma};
  std::vector<py::ssize_t> leading;
  std::array<py::object, 8> owners;
  double one_reward;
  uint8_t flags[3];

  if (!kManySteps && !self.n_envs) {
    one_reward = read_number(reward, "reward");
    flags[0] = read_flag(terminated, "terminated");
    flags[1] = read_flag(truncated, "truncated");
    flags[2] = !is_given(valid) || read_flag(valid, "valid");
    rows.reward = &one_reward;
    rows.terminated = &flags[0];
    rows.truncated = &flags[1];
    rows.valid = &flags[2];
  } else {
    const Array<double> rewards(read_real_array(reward, "reward"));
    if (kManySteps) rows.steps = leading.emplace_back(rewards.ndim() ? rewards.shape(0) : 1);
    if (self.n_envs) leading.push_back(*self.n_envs);
    require_shape(rewards, leading, "reward");
    owners[0] = rewards;
    rows.reward = rewards.data();
    rows.terminated = read_row_flags(terminated, leading, "terminated", owners[1]);
    rows.truncated = read_row_flags(truncated, leading, "truncated", owners[2]);
    if (is_given(valid)) rows.valid = read_row_flags(valid, leading, "valid", owners[3]);
  }

  rows.obs = self.obs.read(obs, leading, "obs", owners[4]);
  rows.action = self.action.read(action, leading, "action", owners[5]);
  rows.next_obs = leading.empty() && *rows.terminated && next_obs.is_none()
                      ? rows.obs
                      : self.next_obs.read(next_obs, leading, "next_obs", owners[6]);
  self.action.check(rows.action, leading, rows.valid, "action");
  if (!self.obs.are_finite(rows.obs, rows.next_obs, leading)) {
    self.obs.check(rows.obs, leading, rows.valid, "obs");
    self.next_obs.check(rows.next_obs, leading, rows.valid, "next_obs");
  }
  if (is_given(next_mask)) {
    const Array<bool> masks = read_flags(next_mask, "next_mask");
    rows.mask_width = leading.emplace_back(masks.ndim() ? masks.shape(masks.ndim() - 1) : 1);
    rows.next_mask = read_row_flags(masks, leading, "next_mask", owners[7]);
  }
  self.buffer.add(rows);
  return py::none();
}

template <class T>
T* data_of(const py::array& array) {
  return static_cast<T*>(const_cast<void*>(array.data()));
}

// Creates the Python batch and fills its slots directly. The class's __init__ would be slow, and
// could release the GIL.
py::object new_batch(const ReplayObject& self, std::initializer_list<py::handle> fields) {
  auto* type = reinterpret_cast<PyTypeObject*>(self.batch_class.ptr());
  const auto batch = py::reinterpret_steal<py::object>(type->tp_alloc(type, 0));
  if (!batch) throw py::error_already_set();
  for (size_t at = 0; const py::handle field : fields) {
    py::setattr(batch, self.batch_slots[at++], field);
  }
  return batch;
}

py::object draw(ReplayObject& self, py::handle count, double beta) {
  const py::ssize_t rows = read_integer(count, "n");
  const auto width = static_cast<py::ssize_t>(self.buffer.mask_width());
  require(rows >= 0, "n must be at least 0, got ", rows);
  require_memory((2.0 * self.obs.bytes() + self.action.bytes() + width + 32) * rows, "the sample",
                 "ask for fewer rows");
  const auto column = [&]<class T>(T) { return empty_array(py::dtype::of<T>(), {&rows, 1}); };
  const py::array obs = self.obs.empty(rows), action = self.action.empty(rows),
                  next_obs = self.obs.empty(rows), reward = column(0.0f), discount = column(0.0f),
                  weights = column(0.0f), terminated = column(false), indices = column(int64_t{});
  py::object masks = py::none();
  if (width > 0) masks = empty_array(py::dtype::of<bool>(), std::array{rows, width});
  self.buffer.sample({.rows = static_cast<size_t>(rows),
                      .obs = data_of<std::byte>(obs),
                      .action = data_of<std::byte>(action),
                      .next_obs = data_of<std::byte>(next_obs),
                      .reward = data_of<float>(reward),
                      .discount = data_of<float>(discount),
                      .weights = data_of<float>(weights),
                      .terminated = data_of<uint8_t>(terminated),
                      .next_mask = width > 0 ? data_of<uint8_t>(masks) : nullptr,
                      .indices = data_of<int64_t>(indices)},
                     beta);
  return new_batch(self,
                   {obs, action, reward, next_obs, discount, terminated, masks, indices, weights});
}

py::object sample(ReplayObject& self, const Arguments& arguments) {
  return draw(self, arguments[0], 0);
}

py::object sample_by_priority(ReplayObject& self, const Arguments& arguments) {
  return draw(self, arguments[0], arguments[1] ? read_number(arguments[1], "beta") : 0.4);
}

py::object update_priorities(ReplayObject& self, const Arguments& arguments) {
  const Array<int64_t> indices = read_integers(arguments[0], "indices");
  const Array<double> priorities(read_real_array(arguments[1], "priorities"));
  // Priorities of shape (n, 1) are accepted, since a network's errors often have that shape.
  require(indices.ndim() <= 1 && priorities.size() == indices.size(), "indices has shape ",
          shape_text(shape_of(indices)), " and priorities ", shape_text(shape_of(priorities)),
          "; expected (n,) for both");
  self.buffer.update_priorities({indices.data(), static_cast<size_t>(indices.size())},
                                priorities.data());
  return py::none();
}

}  // namespace

void bind_replay(py::module_& module) {
  py::class_<Loans>(module, "Loans")
      .def(py::init())
      .def("during", &Loans::during)
      .def("close", &Loans::close);
  py::class_<Column>(module, "Column").def(py::init<std::vector<py::ssize_t>, py::dtype>());
  py::class_<PriorityOptions>(module, "PriorityOptions").def(py::init<double, double>());

  py::classh<ReplayObject> replay(module, "ReplayBuffer");
  replay
      .def(py::init([](int64_t capacity, const Column& obs, const Column& action, int64_t n_step,
                       double gamma, std::optional<int64_t> n_envs, int64_t frame_stack,
                       std::optional<PriorityOptions> priorities, const Random::Words& generator,
                       py::type batch_class) {
        require_between(gamma, 0, 1, "gamma");
        const ReplayOptions options{capacity,           obs.bytes(), action.bytes(), n_step,
                                    n_envs.value_or(1), frame_stack, priorities};
        return ReplayObject{
            {options, Random(generator)}, obs, obs, action, gamma, n_envs, batch_class,
            batch_class.attr("__slots__")};
      }))
      .def("__len__", [](const ReplayObject& self) { return self.buffer.size(); })
      .def("_end_episode", [](ReplayObject& self, int64_t stream) {
        const BusyGuard guard(self.busy);
        require_between(stream, 0, self.n_envs.value_or(1) - 1, "env");
        self.buffer.end_episode(stream);
      });
  def_state(replay);

  def_fast<add<false>>(replay, "add",
                       "add($self, obs, action, reward, next_obs, terminated=False, "
                       "truncated=False, *, next_mask=None, valid=None)");
  def_fast<add<true>>(replay, "extend",
                      "extend($self, obs, action, reward, next_obs, terminated=False, "
                      "truncated=False, *, next_mask=None, valid=None)");
  def_fast<sample>(replay, "_sample", "sample($self, n)");
  def_fast<sample_by_priority>(replay, "_sample_by_priority", "sample($self, n, beta=0.4)");
  def_fast<update_priorities>(replay, "_update_priorities",
                              "update_priorities($self, indices, priorities)");
}

}  // namespace fastvfa::bindings
