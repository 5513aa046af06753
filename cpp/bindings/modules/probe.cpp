// The build runs this, to leave out the levels that its own machine cannot use.
#include "processor_level.hpp"

int main() { return processor_level(); }
