// How this copy of the core was built.
#pragma once

#include <string>

namespace fastvfa {

std::string eigen_version();

}  // namespace fastvfa
