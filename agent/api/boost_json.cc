// Boost.JSON's own code. Debian's static build of it cannot go into a plugin, and loading the
// shared one would slow the start of every job.
#include <boost/json/src.hpp>
