// The interface in Varlink's own language, made from the messages' tables.
#pragma once

#include <string>

namespace bindd {

std::string interface_description();

}  // namespace bindd
