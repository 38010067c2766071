// Other ways to say a request: plain words for the letters, and Grid Engine's old forms.
#pragma once

#include <string>
#include <string_view>

namespace bindd {

// Gives "X" for "l3", and "SX" for "Sockets,L3". Any other text is returned unchanged.
std::string letters_for(std::string_view words);

// What to write in place of "linear:4", "striding:4:2" or "explicit:0,0:1,0". Empty for other text.
std::string advice_for_old_binding(std::string_view word);

}  // namespace bindd
